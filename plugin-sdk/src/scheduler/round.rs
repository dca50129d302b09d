//! A scheduler's turn: each proposal goes to the host and, if it is accepted, into the view.

use super::{AppId, AskId, Container, ContainerId, Gang, Hold, NodeId, Refusal, View};
use crate::Time;
use crate::bindings::proposals::Allocation;

#[cfg(not(target_family = "wasm"))]
pub(super) use super::testing::Ledger;
#[cfg(target_family = "wasm")]
pub(super) use crate::bindings::proposals::Round as Ledger;

/// One turn. The host applies each proposal at once, or refuses it and changes nothing. A turn in which 10,000
/// proposals are refused counts as a fault, so test with [`View::fits`] first.
pub struct Round<'a> {
    pub(super) view: &'a mut View,
    pub(super) ledger: &'a Ledger,
    pub(super) slice: u32,
}

impl Round<'_> {
    /// The cluster, with the proposals that have been accepted so far.
    pub fn view(&self) -> &View {
        self.view
    }

    /// The time at which the turn began.
    pub fn now(&self) -> Time {
        self.view.now
    }

    /// Whether the turn has made its share of allocations. If so, return `Some(round.now())` to get another soon.
    pub fn is_spent(&self) -> bool {
        self.slice == 0
    }

    /// Grants one container of `ask` on `node`, and ends the node's hold if it was for this ask. It is refused unless
    /// [`View::allows`] holds and every resource fits; with the grant `oversubscribe`, memory alone must fit.
    pub fn allocate(&mut self, ask: AskId, node: NodeId) -> Result<ContainerId, Refusal> {
        #[cfg(not(target_family = "wasm"))]
        self.ledger.check(self.view, ask, node)?;
        let Allocation { container, sequence } = self.ledger.allocate(ask.0, node.0)?;
        let view = &mut *self.view;
        view.set_count(ask, view[ask].count - 1);
        view.verdicts.note_allocation(node);
        let is_fleeting = view.is_fleeting(&view[ask]);
        let (ask, node) = (&mut view.asks[ask], &mut view.nodes[node]);
        // A turn that ended within a gang would leave it gathering for no reason.
        if ask.gang.is_none() || ask.count == 0 {
            let made = 1 + ask.gang.map_or(0, |gang| gang.gathered);
            // The next container should go by the node's new verdict.
            self.slice = if is_fleeting { 0 } else { self.slice.saturating_sub(made) };
        }
        if ask.gang.is_some_and(|gang| gang.gathered == 0) {
            view.begun_gangs.insert((ask.since, ask.id));
        }
        ask.gang = ask.gang.map(|Gang { gathered, since }| Gang {
            gathered: gathered + 1,
            since: if gathered == 0 { view.now } else { since },
        });
        let tags = ask.tags.clone();
        node.hold.take_if(|hold| hold.ask == ask.id);
        for name in [&node.host, &node.rack] {
            if let Some(place) = ask.places.get_mut(name) {
                place.count = place.count.saturating_sub(1);
            }
        }
        let added = Container {
            id: ContainerId(container),
            sequence,
            app: ask.app,
            node: node.id,
            size: ask.size,
            partition: ask.partition,
            priority: ask.priority,
            allocated: view.now,
            expected_run_ms: ask.expected_run_ms,
            master: ask.master,
            noticed: None,
            tags: None,
            on_node: 0,
            in_app: 0,
        };
        view.add_container(added);
        tags.into_iter().for_each(|tags| view.tag_container(ContainerId(container), tags));
        Ok(ContainerId(container))
    }

    /// Records that the application has passed the limits on running applications.
    pub fn activate(&mut self, app: AppId) -> Result<(), Refusal> {
        self.ledger.activate(app.0)?;
        self.view.apps[app].active = true;
        Ok(())
    }

    /// Records that `node` is kept for `ask`. Honouring that is up to the scheduler. It is refused unless
    /// [`View::allows`] holds, or if the node is held for another ask.
    pub fn hold(&mut self, ask: AskId, node: NodeId) -> Result<(), Refusal> {
        self.ledger.hold(ask.0, node.0)?;
        self.view.nodes[node].hold.get_or_insert(Hold { ask, since: self.view.now });
        Ok(())
    }

    /// Ends the node's hold, if it has one. It is refused only if the handle names nothing.
    pub fn release_hold(&mut self, node: NodeId) -> Result<(), Refusal> {
        self.ledger.release_hold(node.0)?;
        self.view.nodes[node].hold = None;
        Ok(())
    }

    /// Tells the container's AM that it will be preempted, and gives the earliest time for that. Needs the grant
    /// `preempt`. A repeated notice keeps the first one's time.
    pub fn notice(&mut self, container: ContainerId) -> Result<Time, Refusal> {
        let earliest = self.ledger.notice(container.0)?;
        self.view.containers[container].noticed.get_or_insert(self.view.now);
        Ok(earliest)
    }

    /// Takes back the container's notice, if it has one. A later notice starts a new notice period.
    pub fn withdraw_notice(&mut self, container: ContainerId) -> Result<(), Refusal> {
        self.ledger.withdraw_notice(container.0)?;
        self.view.containers[container].noticed = None;
        Ok(())
    }

    /// Kills a container whose notice period has passed. It leaves the view after this turn.
    pub fn preempt(&mut self, container: ContainerId) -> Result<(), Refusal> {
        self.ledger.preempt(container.0)
    }

    /// Asks the `victim` plugins which of these containers to take first. Gives a rank for each, in order: the lowest
    /// goes first, and those that the plugins cannot tell apart have the same. Ranks from different calls cannot be
    /// compared. `None` if there is no such plugin, and then `containers` is not read.
    pub fn rank_victims(&self, containers: impl IntoIterator<Item = ContainerId>) -> Option<Vec<u32>> {
        self.ledger.rank_victims(&[])?;
        self.ledger.rank_victims(&containers.into_iter().map(|container| container.0).collect::<Vec<_>>())
    }

    /// Ends every hold and withdraws every notice. Gives the nodes that were held.
    pub fn drop_holds_and_notices(&mut self) -> Vec<NodeId> {
        let noticed: Vec<_> = self.view.containers.values().filter(|it| it.noticed.is_some()).map(|it| it.id).collect();
        noticed.into_iter().for_each(|container| _ = self.withdraw_notice(container));
        let mut held: Vec<_> = self.view.nodes.values().filter(|it| it.hold.is_some()).map(|it| it.id).collect();
        held.retain(|&node| self.release_hold(node).is_ok());
        held
    }

    /// Gives up the containers that a gang has gathered. They leave the view after this turn.
    pub fn disband(&mut self, ask: AskId) -> Result<(), Refusal> {
        self.ledger.disband(ask.0)
    }

    /// Ends an ask that can never be granted, and tells its AM why. It leaves the view after this turn.
    pub fn reject(&mut self, ask: AskId, reason: &str) -> Result<(), Refusal> {
        self.ledger.reject(ask.0, reason)
    }

    /// Makes the host ask for [`Scheduler::queues`](super::Scheduler::queues) after this turn.
    pub fn queues_changed(&mut self) {
        self.ledger.queues_changed();
    }
}
