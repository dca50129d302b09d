//! Resizing a container. It shrinks at once; to grow, it asks the scheduler for the difference on its own node.

use rustc_hash::FxHashSet;

use crate::ledger::Container;
use crate::machine::{ContainerEvent, ContainerState, NodeEvent};
use crate::{Amounts, AppKey, AskFacts, AskKey, Cluster, ContainerId, ContainerKey, ResizeError, Resources, fit};

#[derive(Clone, Debug)]
pub struct Resize {
    pub id: ContainerId,
    /// The version that the AM last saw.
    pub version: u32,
    pub size: Amounts,
}

impl Cluster {
    /// As in YARN, one that cannot be done is reported in the answer and does not fail the call.
    pub(crate) fn take_resizes(&mut self, app: AppKey, resizes: &[Resize], reclasses: &[crate::Reclass]) {
        let mut seen = FxHashSet::default();
        let resizes = resizes.iter().map(|resize| (resize.id, resize.version, Ok(&resize.size)));
        for (id, version, change) in
            resizes.chain(reclasses.iter().map(|it| (it.id, it.version, Err(it.opportunistic))))
        {
            let key = self.containers.find(&id).filter(|&key| {
                self.containers[key].facts.app == app && self.containers[key].state != ContainerState::Allocated
            });
            let current_version = key.map_or(0, |key| self.containers[key].version);
            let outcome = match key {
                None => Err("INVALID_CONTAINER_ID"),
                Some(_) if version != current_version => Err("INCORRECT_CONTAINER_VERSION_ERROR"),
                Some(key) if !seen.insert(key) => Err("UPDATE_OUTSTANDING_ERROR"),
                Some(key) => match change {
                    Ok(size) => self.resize_container(key, size).ok_or("RESOURCE_OUTSIDE_ALLOWED_RANGE"),
                    Err(opportunistic) => self.reclass(key, opportunistic).ok_or("INVALID_EXECUTION_TYPE_CHANGE"),
                },
            };
            if let Err(reason) = outcome {
                self.apps[app].news.resize_errors.push(ResizeError { id, reason, current_version });
            } else if let Some(key) = key {
                self.refuse_growth_if_blacklisted(key);
            }
        }
    }

    /// Follows a change in an application's blacklist.
    pub(crate) fn refuse_blacklisted_growths(&mut self, app: AppKey) {
        let containers = self.containers.of_app(app).iter().copied();
        let mut growing: Vec<_> = containers.filter(|&key| self.asks.growth_of(key).is_some()).collect();
        growing.sort_unstable();
        growing.into_iter().for_each(|key| self.refuse_growth_if_blacklisted(key));
    }

    /// As in YARN (`RegularContainerAllocator.checkIfNodeBlackListed`), no container grows or is promoted on a host or
    /// rack that its AM has blacklisted. YARN leaves the request waiting, and says nothing.
    fn refuse_growth_if_blacklisted(&mut self, key: ContainerKey) {
        let Some(growth) = self.asks.growth_of(key) else { return };
        let Container { id, facts, version, .. } = self.containers[key];
        let node = &self.nodes[facts.node];
        if fit::is_blacklisted(&self.apps[facts.app].blacklist, &node.id().host, &node.rack) {
            self.cancel_ask(growth);
            let error = ResizeError { id, reason: "NODE_IS_BLACKLISTED", current_version: version };
            self.apps[facts.app].news.resize_errors.push(error);
        }
    }

    fn resize_container(&mut self, key: ContainerKey, size: &Amounts) -> Option<()> {
        let Container { facts, request_id, .. } = self.containers[key];
        let asked = self.settings.resources.resolve(size, Resources::ZERO).ok()?;
        let (size, notes) = if self.has_reviewers() && !asked.fits_in(&facts.size) {
            let review = self.review_growth(facts.app, size, facts.expected_run_ms);
            review.map_err(|refusal| self.note_reviews(facts.app, vec![refusal])).ok()?
        } else {
            (size.clone(), Vec::new())
        };
        self.note_amended_asks(facts.app, notes);
        let maximum = self.max_allocation(self.queues.get(&self.apps[facts.app].record.facts.queue));
        let size = self.settings.resources.container_size(&size, &maximum).ok()?;
        let shrinks = size.fits_in(&facts.size);
        let outgrows_node = size.memory_mb() > facts.size.memory_mb().max(self.nodes[facts.node].size.memory_mb());
        if outgrows_node || (!shrinks && !facts.size.fits_in(&size)) {
            return None;
        }
        self.cancel_growth(key);
        if shrinks || self.containers[key].opportunistic {
            self.change_size(key, size);
            return Some(());
        }
        let facts = AskFacts {
            app: facts.app,
            priority: facts.priority,
            request_id,
            size: size - facts.size,
            partition: facts.partition,
            expected_run_ms: 0,
            master: false,
            node: Some(facts.node),
        };
        self.ask_for_growth(key, facts);
        Some(())
    }

    /// Merges the container that was allocated for `ask` into the one that the ask grows.
    pub(crate) fn absorb_growth(&mut self, extra: ContainerKey, ask: AskKey) {
        let target = self.asks[ask].grows.expect("it was allocated as growth");
        let more = self.remove_container(extra).facts.size;
        self.count_arrival(ask);
        if self.containers[target].opportunistic {
            self.set_opportunistic(target, false);
            return self.change_size(target, more);
        }
        self.change_size(target, self.containers[target].facts.size + more);
    }

    pub(super) fn change_size(&mut self, key: ContainerKey, size: Resources) {
        self.container_event(key, ContainerEvent::ChangeResource);
        self.set_container_size(key, size);
        let Container { id, state, facts, .. } = self.containers[key];
        self.review_room(facts.node);
        // A node that has not reported the container yet is told when it does.
        if state == ContainerState::Running {
            self.order_resize(key);
        }
        self.apps[facts.app].news.resized.push(id);
        self.wake_master(facts.app);
    }

    pub(crate) fn order_resize(&mut self, key: ContainerKey) {
        let Container { id, facts, version, .. } = self.containers[key];
        self.order(facts.node, NodeEvent::UpdateContainer, |orders| {
            orders.resize.retain(|&(earlier, ..)| earlier != id);
            orders.resize.push((id, facts.size, version));
        });
    }
}
