//! What a scheduler may do, and the checks that keep it from doing harm. `scheduler.wit` is the contract.
//!
//! A turn is: take the changes and pass them on, apply proposals, take the changes again (the proposer knows these,
//! and only an instance that is catching up needs them), then [`Cluster::end_turn`].

use std::collections::BTreeMap;

use crate::exit::{self, Exit};
use crate::ledger::Container;
use crate::machine::{ContainerEvent, ContainerState, NodeEvent};
use crate::{AppKey, AskKey, Change, Cluster, ContainerFacts, ContainerId, ContainerKey, NodeKey, PartitionKey, Time};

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
}

/// What follows from proposals, kept for the end of the turn so that the ledger stays as the proposer believes it is.
#[derive(Default)]
pub(crate) struct Turn {
    spent: Vec<AskKey>,
    masters: Vec<ContainerKey>,
    /// Containers that stand for the growth of others, with their asks.
    growths: Vec<(ContainerKey, AskKey)>,
    preempted: Vec<ContainerKey>,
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
        self.check_match(ask_key, node_key)?;
        let (wish, node) = (self.asks[ask_key].facts, &mut self.nodes[node_key]);
        let room = node.size - node.used;
        match wish.size.0.iter().zip(room.0).position(|(&amount, room)| amount > 0 && amount > room) {
            None => {}
            Some(1..) if oversubscribe => node.oversubscribed = true,
            Some(_) => return Err(Refusal::NoRoom),
        }
        self.invalid_transitions.step(&node.id, &mut node.state, NodeEvent::ContainerAllocated);

        let ask = &mut self.asks[ask_key];
        ask.on_the_way += 1;
        let (grows, asked) = (ask.grows, ask.listed.unwrap_or(self.now));
        if ask.count_places(&node.id.host, &node.rack, -1) {
            self.changes.push(ask.locality_change(ask_key));
        }
        if node.hold.is_some_and(|(held_for, _)| held_for == ask_key) {
            self.drop_hold(node_key);
        }
        self.recount_ask(ask_key);
        let count = self.asks[ask_key].count;
        self.changes.push(Change::AskCount(ask_key, count));
        self.turn.spent.extend((count == 0).then_some(ask_key));

        let id = match grows {
            Some(target) => self.containers[target].id,
            None => {
                let attempt = self.apps[wish.app].attempt_mut();
                attempt.containers += 1;
                ContainerId { attempt: attempt.id, number: attempt.containers }
            }
        };
        let facts = ContainerFacts {
            sequence: self.next_sequence(),
            app: wish.app,
            node: node_key,
            size: wish.size,
            partition: wish.partition,
            priority: wish.priority,
            allocated: self.now,
            expected_run_ms: wish.expected_run_ms,
            master: wish.master,
        };
        let mut state = ContainerState::New;
        self.invalid_transitions.step(&id, &mut state, ContainerEvent::Start);
        let request_id = wish.request_id;
        let container = Container {
            id,
            state,
            facts,
            request_id,
            asked,
            version: 0,
            grew: false,
            notice: None,
            overcommitted: false,
            start_by: 0,
            growth: None,
            opportunistic: false,
        };
        let key = self.add_container(container);

        if grows.is_some() {
            self.turn.growths.push((key, ask_key));
            return Ok((key, facts.sequence));
        }
        self.container_keys.insert(id, key);
        self.tag_container(key);
        self.note_app_on_node(wish.app, node_key, false);
        if wish.master {
            self.turn.masters.push(key);
        } else if self.asks[ask_key].is_gang() {
            self.gather(ask_key, id);
        } else {
            self.apps[wish.app].news.granted.push(id);
            self.wake_master(wish.app);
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
        self.check_match(ask, node)?;
        match self.nodes[node].hold {
            Some((held_for, _)) if held_for != ask => return Err(Refusal::Held),
            Some(_) => {}
            None => {
                self.nodes[node].hold = Some((ask, self.now));
                self.asks[ask].holds.push(node);
                self.changes.push(Change::HoldSet { node, ask, since: self.now });
            }
        }
        Ok(())
    }

    pub fn release_hold(&mut self, node: NodeKey) -> Result<(), Refusal> {
        self.nodes.get(node).filter(|node| node.listed.is_some()).ok_or(Refusal::Unknown)?;
        self.drop_hold(node);
        Ok(())
    }

    /// Tells the container's AM that it will be preempted, and gives the earliest time for that.
    pub fn notice(&mut self, key: ContainerKey) -> Result<Time, Refusal> {
        let since = self.containers.get(key).filter(|it| !it.opportunistic).ok_or(Refusal::Unknown)?.notice;
        if since.is_none() {
            self.containers[key].notice = Some(self.now);
            self.changes.push(Change::NoticeSet(key, self.now));
            self.review_doom(key);
        }
        Ok(since.unwrap_or(self.now) + self.settings.min_preemption_notice_ms)
    }

    pub fn withdraw_notice(&mut self, key: ContainerKey) -> Result<(), Refusal> {
        if self.containers.get(key).filter(|it| !it.opportunistic).ok_or(Refusal::Unknown)?.notice.is_some() {
            self.containers[key].notice = None;
            self.changes.push(Change::NoticeRemoved(key));
            self.review_doom(key);
        }
        Ok(())
    }

    pub fn preempt(&mut self, key: ContainerKey) -> Result<(), Refusal> {
        let notice = self.containers.get(key).filter(|it| !it.opportunistic).ok_or(Refusal::Unknown)?.notice;
        if self.turn.rate.0 != self.now / 1000 {
            self.turn.rate = (self.now / 1000, 0);
        }
        if notice.is_none_or(|since| self.now < since + self.settings.min_preemption_notice_ms)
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

    /// All that `allocate` and `hold` both need.
    fn check_match(&self, ask: AskKey, node_key: NodeKey) -> Result<(), Refusal> {
        let ask = self.asks.get(ask).filter(|ask| ask.listed.is_some()).ok_or(Refusal::Unknown)?;
        let node = self.nodes.get(node_key).and_then(|node| node.listed.as_deref()).ok_or(Refusal::Unknown)?;
        let may_borrow = ask.facts.partition == PartitionKey::DEFAULT
            && !ask.facts.master
            && !self.partitions[node.partition].exclusive;
        let avoids = &self.apps[ask.facts.app].avoids;
        let meets_terms = ask.terms.as_ref().is_none_or(|terms| self.meets(ask.facts.app, terms, node_key));
        if ask.count == 0 || !ask.allows(node_key, node) || !meets_terms {
            Err(Refusal::NotWanted)
        } else if !node.open {
            Err(Refusal::Closed)
        } else if ask.facts.partition != node.partition && !may_borrow {
            Err(Refusal::WrongPartition)
        } else if avoids.contains(&*node.host) || avoids.contains(&*node.rack) {
            Err(Refusal::Avoided)
        } else {
            Ok(())
        }
    }
}
