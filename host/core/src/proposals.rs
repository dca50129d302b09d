//! What a scheduler may do, and the checks that keep it from doing harm. `scheduler.wit` is the contract.
//!
//! A turn is: take the changes and pass them on, apply proposals, take the changes again (the proposer knows these,
//! and only an instance that is catching up needs them), then [`Cluster::end_turn`].

use std::collections::{BTreeMap, BTreeSet};

use crate::exit::{self, Exit};
use crate::ledger::{Ask, Container};
use crate::machine::{ContainerEvent, NodeEvent};
use crate::{AppKey, AskKey, ClassKey, Cluster, ContainerKey, NodeKey, Time, fit};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    Unknown,
    NotWanted,
    Closed,
    NoRoom,
    WrongPartition,
    Avoided,
    Held,
    TooSoon,
    /// By a `fit` plugin.
    Vetoed,
    /// It would pass a [`QueueLimit`](crate::QueueLimit).
    QueueFull,
}

/// What follows from proposals, kept for the end of the turn so that the ledger stays as the proposer believes it is.
#[derive(Default)]
pub(crate) struct SchedulerTurn {
    spent: Vec<AskKey>,
    masters: Vec<ContainerKey>,
    /// Containers that stand for the growth of others, with their asks.
    growths: Vec<(ContainerKey, AskKey)>,
    preempted: Vec<ContainerKey>,
    /// Vetoes that the kept verdicts lack.
    pub vetoed: Vec<(ClassKey, NodeKey)>,
    /// The asks that have met a queue's maximum.
    limited: BTreeSet<AskKey>,
    pub disbanded: Vec<AskKey>,
    pub rejected: BTreeMap<AskKey, String>,
    /// The second that preemptions are being counted in, and the count.
    rate: (u64, u32),
}

impl Cluster {
    /// Grants one container of `ask` on `node`, and gives its key and sequence. With `oversubscribe`, only memory
    /// must fit.
    pub fn allocate(
        &mut self,
        ask_key: AskKey,
        node_key: NodeKey,
        oversubscribe: bool,
    ) -> Result<(ContainerKey, u64), Refusal> {
        self.check_fit(ask_key, node_key)?;
        let Ask { facts: ask, grows, listed, class, .. } = self.asks[ask_key];
        let room = self.nodes[node_key].size - self.containers.used_on(node_key);
        let oversubscribes = fit::check_room(&ask.size, &room, oversubscribe)?;
        if self.limit_passed(ask_key, self.nodes[node_key].partition()).is_some() {
            self.turn.limited.insert(ask_key);
            return Err(Refusal::QueueFull);
        }
        let devices = match class {
            Some(class) => self.confirm_verdict(class, node_key)?,
            None => Vec::new(),
        };
        let node = &mut self.nodes[node_key];
        node.oversubscribed |= oversubscribes;
        node.step(NodeEvent::ContainerAllocated, &mut self.counters.invalid_transitions);

        self.count_allocation(ask_key, node_key);
        if self.asks[ask_key].count == 0 {
            self.turn.spent.push(ask_key);
        }
        let id = match grows {
            Some(target) => self.containers[target].id,
            None => self.apps[ask.app].next_container_id(),
        };
        let facts = ask.container(node_key, self.next_sequence(), self.clock.now());
        let asked = listed.unwrap_or(self.clock.now());
        let key = self.add_container(Container { asked, ..Container::new(id, facts, ask.request_id) });
        self.container_event(key, ContainerEvent::Start);

        if grows.is_some() {
            self.turn.growths.push((key, ask_key));
            return Ok((key, facts.sequence));
        }
        self.tag_container(key);
        self.hand_out_devices(key, &devices);
        self.note_app_on_node(ask.app, node_key, false);
        if ask.master {
            self.turn.masters.push(key);
        } else if self.asks[ask_key].is_gang() {
            self.gather(ask_key, id);
        } else {
            self.apps[ask.app].news.granted.push(id);
            self.wake_master(ask.app);
        }
        Ok((key, facts.sequence))
    }

    pub fn activate(&mut self, app: AppKey) -> Result<(), Refusal> {
        if !self.apps.get(app).ok_or(Refusal::Unknown)?.record.facts.active {
            self.update_app(app, |facts| facts.active = true);
        }
        Ok(())
    }

    pub fn hold(&mut self, ask: AskKey, node: NodeKey) -> Result<(), Refusal> {
        self.check_fit(ask, node)?;
        match self.asks.hold_on(node) {
            Some((held_for, _)) if held_for != ask => return Err(Refusal::Held),
            Some(_) => {}
            None => self.add_hold(ask, node),
        }
        Ok(())
    }

    pub fn release_hold(&mut self, node: NodeKey) -> Result<(), Refusal> {
        self.nodes.get(node).filter(|node| node.listed().is_some()).ok_or(Refusal::Unknown)?;
        self.drop_hold(node);
        Ok(())
    }

    /// Tells the container's AM that it will be preempted, and gives the earliest time for that.
    pub fn notice(&mut self, key: ContainerKey) -> Result<Time, Refusal> {
        let since = self.containers.get(key).filter(|it| !it.opportunistic).ok_or(Refusal::Unknown)?.notice;
        if since.is_none() {
            self.set_notice(key, Some(self.clock.now()));
        }
        Ok(since.unwrap_or(self.clock.now()) + self.settings.min_preemption_notice_ms)
    }

    pub fn withdraw_notice(&mut self, key: ContainerKey) -> Result<(), Refusal> {
        if self.containers.get(key).filter(|it| !it.opportunistic).ok_or(Refusal::Unknown)?.notice.is_some() {
            self.set_notice(key, None);
        }
        Ok(())
    }

    pub fn preempt(&mut self, key: ContainerKey) -> Result<(), Refusal> {
        let notice = self.containers.get(key).filter(|it| !it.opportunistic).ok_or(Refusal::Unknown)?.notice;
        if self.turn.rate.0 != self.clock.now() / 1000 {
            self.turn.rate = (self.clock.now() / 1000, 0);
        }
        if notice.is_none_or(|since| self.clock.now() < since + self.settings.min_preemption_notice_ms)
            || self.turn.rate.1 >= self.settings.max_preemptions_per_s
        {
            return Err(Refusal::TooSoon);
        }
        self.turn.rate.1 += 1;
        self.turn.preempted.push(key);
        Ok(())
    }

    /// Does what follows from the turn's proposals. It must be called even if the scheduler failed halfway.
    pub fn end_turn(&mut self) {
        for ask in std::mem::take(&mut self.turn.spent) {
            self.list_ask(ask);
        }
        for (class, node) in std::mem::take(&mut self.turn.vetoed) {
            self.keep_veto(class, node);
        }
        let limited = std::mem::take(&mut self.turn.limited);
        self.withhold(limited);
        self.end_turn_for_gangs();
        for (extra, ask) in std::mem::take(&mut self.turn.growths) {
            self.absorb_growth(extra, ask);
        }
        for container in std::mem::take(&mut self.turn.masters) {
            self.launch_master(container);
        }
        for container in std::mem::take(&mut self.turn.preempted) {
            // It has gone already if it was named twice, or if its AM was preempted before it.
            if self.containers.get(container).is_some() {
                self.evict(container);
            }
        }
    }

    pub(crate) fn evict(&mut self, container: ContainerKey) {
        self.complete(container, ContainerEvent::Kill, Exit::new(exit::PREEMPTED, "Container preempted by scheduler"));
    }
}
