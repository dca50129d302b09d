//! Hands out room: first to the asks that a node is held for and to gangs that are gathering, then down the line.

use heddle_plugin_sdk::Time;
use heddle_plugin_sdk::scheduler::{Ask, AskId, Distance, Node, NodeId, Resources, Round, View, why};

use crate::Fair;
use crate::tree::Queue;

/// The part of the nodes that may be held for large containers, as YARN's `reservable-nodes` is by default.
const HELD_NODES: f64 = 0.05;
/// How many nodes are compared when choosing one to hold.
const CANDIDATES: usize = 8;

impl Fair {
    /// Says when there will be more to do, if nothing changes.
    pub(crate) fn allocate(&mut self, round: &mut Round<'_>) -> Option<Time> {
        self.held.clone().into_iter().for_each(|node| self.serve_hold(round, node));
        self.gangs.gathering().collect::<Vec<_>>().into_iter().for_each(|ask| _ = self.serve(round, ask));
        self.bring_back(round.view());
        self.wake_each_line(round.view());
        let mut next = None;
        while self.has_room(round.view())
            && let Some(app) = self.first_in_line()
        {
            if round.is_spent() {
                return Some(round.now());
            }
            let asks: Vec<_> = round.view()[app].asks().collect();
            let line = self.gang_line(round.view(), &asks);
            if !asks.iter().any(|&ask| self.serve(round, ask))
                && !line.is_some_and(|line| self.park_gang(round.view(), line, &round.view()[asks[0]]))
            {
                asks.iter().for_each(|&ask| self.try_hold(round, ask));
                let (view, asks) = (round.view(), asks.iter().map(|&ask| &round.view()[ask]));
                next = asks.clone().filter_map(|ask| self.reach(view, ask).1).chain(next).min();
                self.set_aside(&view[app], asks.clone().any(|ask| self.over_master_share(ask).is_some()));
            }
            if let Some(line) = line {
                self.wake_line(round.view(), line);
            }
        }
        next
    }

    /// False only if no node has room for the smallest container, but those that are vetoed for every ask.
    fn has_room(&self, view: &View) -> bool {
        view.partitions().values().any(|partition| {
            view.veto_groups().any(|group| self.rooms.has_room(view, group, partition.id, &self.calculator.minimum))
        })
    }

    /// The lowest queue above the ask whose maximum has no room for `size`.
    pub(crate) fn over_maximum(&self, ask: &Ask, size: &Resources) -> Option<&Queue> {
        self.tree.lineage(self.apps[ask.app].leaf).find(|queue| !self.calculator.fits(size, &(queue.max - queue.used)))
    }

    /// Whether the limits allow the ask another container.
    pub(crate) fn may_have(&self, ask: &Ask) -> bool {
        ask.count > 0
            && self.apps.get(ask.app).is_some_and(|account| account.running)
            && self.over_maximum(ask, &ask.size).is_none()
            && self.over_master_share(ask).is_none()
    }

    /// How far from its data the ask may go now, and when it may go further.
    pub(crate) fn reach(&self, view: &View, ask: &Ask) -> (Distance, Option<Time>) {
        let [for_host, for_rack] = self.config.locality_waits_ms;
        let (rack_at, anywhere_at) = (ask.since + for_host, ask.since + for_host + for_rack);
        match view.now() {
            now if now >= anywhere_at || ask.gang.is_some() || ask.places.values().all(|it| it.count == 0) => {
                (Distance::Anywhere, None)
            }
            now if now >= rack_at => (Distance::Rack, Some(anywhere_at)),
            _ => (Distance::Host, Some(rack_at)),
        }
    }

    /// Grants the ask a container, or a gang all that it can get. Says whether there was any.
    fn serve(&mut self, round: &mut Round<'_>, id: AskId) -> bool {
        let (view, ask) = (round.view(), &round.view()[id]);
        if !self.may_have(ask) || !self.admit_gang(view, ask) {
            return false;
        }
        let before = ask.count;
        while self.may_have(&round.view()[id])
            && let (view, ask) = (round.view(), &round.view()[id])
            && let Some(node) = self.rooms.find_within(view, ask, self.reach(view, ask).0)
            && self.grant(round, id, node)
            && round.view()[id].gang.is_some()
        {}
        round.view()[id].count < before
    }

    /// A gang gathers only once its queues have room for all of it, so it never waits for their AMs.
    pub(crate) fn admit_gang(&mut self, view: &View, ask: &Ask) -> bool {
        self.gangs.has_turn(ask)
            || (self.over_maximum(ask, &(ask.size * ask.count)).is_none()
                && self.gangs.admit(view, &self.rooms, ask, true).is_ok())
    }

    /// Rejects the gangs that no waiting could help.
    pub(crate) fn review_gangs(&mut self, round: &mut Round<'_>) {
        self.gangs.review(round, &self.calculator);
        let view = round.view();
        let changed = std::mem::take(&mut self.gang_lines.to_review);
        let changed = Vec::from_iter(changed.into_iter().filter_map(|app| view.apps().get(app)));
        changed.iter().for_each(|app| self.recount(app));
        let asks = changed.iter().flat_map(|app| app.asks()).map(|ask| &view[ask]);
        let excess = |ask: &Ask| {
            let (count, leaf) = (ask.count + ask.gang?.gathered, self.apps.get(ask.app)?.leaf);
            let mut lineage = self.tree.lineage(leaf).filter(|_| self.total != Resources::ZERO);
            let queue = lineage.find(|queue| !self.calculator.fits(&(ask.size * count), &queue.max))?;
            let needs = why::show(&self.calculator, &(ask.size * count));
            let (most, key) = (self.show_maximum(queue), self.config.queue_setting(&queue.config, "maxResources"));
            Some((
                ask.id,
                format!("the gang of {count} containers needs {needs} at once, and its queue may have {most} ({key})"),
            ))
        };
        for (ask, reason) in asks.filter_map(excess).collect::<Vec<_>>() {
            round.reject(ask, &reason).ok();
        }
    }

    fn grant(&mut self, round: &mut Round<'_>, id: AskId, node: NodeId) -> bool {
        let granted = round.allocate(id, node).is_ok();
        let (view, ask) = (round.view(), &round.view()[id]);
        if granted && ask.master {
            self.count_master(ask.app, ask.size);
        }
        self.rooms.took(&view[node], view[node].hold.is_some());
        self.recount(&view[ask.app]);
        granted
    }

    /// Whether the node will have room once its tasks end, for an ask that may wait for that.
    fn could_serve(&self, view: &View, ask: &Ask, node: &Node) -> bool {
        self.may_have(ask)
            && self.gangs.has_turn(ask)
            && view.allows(ask.id, node.id)
            && self.calculator.fits(&ask.size, &view.room_beside_masters(node))
    }

    /// As in YARN, only an application that is below its fair share may keep a node idle.
    fn is_short(&self, ask: &Ask) -> bool {
        let (account, leaf) = (&self.apps[ask.app], &self.tree[self.apps[ask.app].leaf]);
        let measure = |amount| self.measure(leaf.config.policy, amount);
        ask.gang.is_some() || measure(&account.used) * f64::from(leaf.running) < measure(&leaf.fair_share)
    }

    /// Keeps the node that is nearest to having room, so that small containers cannot starve a large one.
    fn try_hold(&mut self, round: &mut Round<'_>, id: AskId) {
        let (view, ask) = (round.view(), &round.view()[id]);
        let most = (view.nodes().len() as f64 * HELD_NODES).ceil() as usize;
        let holds = || self.held.iter().filter(|&&node| view[node].hold.is_some_and(|hold| hold.ask == id)).count();
        if !self.may_have(ask)
            || !self.is_short(ask)
            || self.reach(view, ask).1.is_some()
            || holds() >= most.min(ask.count as usize)
        {
            return;
        }
        let nodes = self.rooms.offers(view, ask, ask.partition, &self.calculator.minimum, &ask.size);
        let nodes = nodes.map(|node| &view[node]);
        let nodes = nodes.filter(|node| self.could_serve(view, ask, node)).take(CANDIDATES);
        if let Some(node) = nodes.max_by_key(|node| node.free().memory_mb()).map(|node| node.id) {
            self.hold(round, id, node);
        }
    }

    pub(crate) fn hold(&mut self, round: &mut Round<'_>, ask: AskId, node: NodeId) {
        if round.view()[node].hold.is_some_and(|hold| hold.ask != ask) {
            self.release(round, node);
        }
        if round.hold(ask, node).is_ok() {
            self.held.insert(node);
            self.rooms.update(&round.view()[node], true);
        }
    }

    pub(crate) fn release(&mut self, round: &mut Round<'_>, node: NodeId) {
        if round.release_hold(node).is_ok() {
            self.forget_hold(node);
            self.rooms.update(&round.view()[node], false);
        }
    }

    pub(crate) fn forget_hold(&mut self, node: NodeId) {
        self.held.remove(&node);
        self.preemption.claims.remove(&node);
    }

    fn serve_hold(&mut self, round: &mut Round<'_>, node: NodeId) {
        while let Some(id) = round.view()[node].hold.map(|hold| hold.ask) {
            let (view, ask, claims) = (round.view(), &round.view()[id], self.preemption.claims.get(&node).copied());
            if view.awaits_verdict(id, node) {
                return;
            }
            if !self.could_serve(view, ask, &view[node]) || !(claims.is_some() || self.is_short(ask)) {
                return self.release(round, node);
            }
            if !view.fits(id, node) || !self.grant(round, id, node) {
                return;
            }
            self.forget_hold(node);
            if let Some(claims @ 2..) = claims.filter(|_| round.view().allows(id, node)) {
                self.hold(round, id, node);
                self.preemption.claims.insert(node, claims - 1);
            }
        }
    }
}
