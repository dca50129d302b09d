//! Hands out room: takes the best ask, and either serves it or sets it aside until something changes.

use heddle_plugin_sdk::log;
use heddle_plugin_sdk::scheduler::{AskId, Distance, Node, NodeId, Resources, Round, View};

use crate::Capacity;
use crate::accounts::Account;
use crate::lanes::{AskLane, Trigger};
use crate::locality;
use crate::timers::Timer;
use crate::tree::ROOT;

impl Capacity {
    pub(crate) fn allocate(&mut self, round: &mut Round<'_>) {
        self.serve_gatherers(round);
        while !round.is_spent() {
            if let Some(node) = self.holds.next_to_review() {
                self.review_node(round, node);
                continue;
            }
            self.serve_gatherers(round);
            self.refresh_order(round.view());
            let Some((lane, ask)) = self.best_ask(round.view()) else { return };
            let line = self.likeness(round.view(), &round.view()[ask]);
            self.offer(round, lane, ask);
            if let Some(line) = line {
                self.wake_line(round.view(), line);
            }
        }
    }

    /// Borrowing comes last, when no partition has anything left to give to the asks that name it.
    fn best_ask(&self, view: &View) -> Option<(usize, AskId)> {
        let group = |lane: &AskLane| (lane.borrows, lane.partition);
        let path = |lane: &AskLane| {
            let mut ranks = Vec::new();
            lane.head(&self.tree, |rank| ranks.push(rank));
            ranks
        };
        let open = self.lanes.iter().enumerate().filter(|(_, lane)| self.is_open(view, lane));
        let (index, lane) =
            open.min_by(|(_, a), (_, b)| group(a).cmp(&group(b)).then_with(|| path(a).cmp(&path(b))))?;
        Some((index, lane.head(&self.tree, drop)?))
    }

    /// Whether a lane has a ready ask, and a node that one of its asks could use or hold.
    fn is_open(&self, view: &View, lane: &AskLane) -> bool {
        let least = self.config.calculator.least(lane.needs);
        // An ask for no memory grows a container, and can use a node that is too full to be on offer.
        !lane.queues[ROOT].members.is_empty()
            && !self.is_stalled(lane, ROOT)
            && (!lane.needs.has(0) || self.rooms.has_room(view, lane.veto_group, lane.partition, &least))
    }

    /// Always changes the lane, so the caller's loop ends.
    fn offer(&mut self, round: &mut Round<'_>, lane: usize, id: AskId) {
        let AskLane { partition, borrows, .. } = self.lanes[lane];
        let (view, ask) = (round.view(), &round.view()[id]);
        let Account { leaf, user, .. } = self.apps[ask.app];
        if let Some(share) = self.over_user_limit(user, (&self.lanes[lane]).into()) {
            return self.cap_user(lane, user, share);
        }
        if ask.gang.is_some() {
            if !self.admit_gang(view, ask) {
                return self.line_up(view, lane, ask);
            }
            self.gang_lines.to_review.insert(id);
        }
        if !borrows && let Some((queue, lacking)) = self.over_maximum(leaf, partition, &ask.size, &Resources::ZERO) {
            let queue = queue.id;
            // An ask that could never be served must not keep its queue waiting.
            if !self.config.calculator.fits(&ask.size, &self.tree[leaf].parts[partition].due.maximum) {
                self.park(lane, id, vec![Trigger::Shares]);
            } else if !self.rooms.has_node_for_ask(view, ask, partition) {
                self.park(lane, id, vec![Trigger::Size(ask.size)]);
            } else {
                let stalled = &mut self.tree[queue].parts[partition].stalled;
                *stalled = stalled.with(lacking.scarcest());
                self.relist_later(queue, partition);
            }
            return;
        }
        let reach = self.reach(view, ask);
        let served = match self.rooms.find_in(view, ask, partition, (reach.distance, &self.asks[id].last_host)) {
            Some(_) if ask.gang.is_some() => self.fill_gang(round, id),
            Some(node) => self.grant(round, id, node),
            None => !borrows && reach.widens_at.is_none() && self.try_hold(round, id),
        };
        if !served {
            self.park(lane, id, locality::triggers(&round.view()[id], reach));
            if let Some(time) = reach.widens_at {
                self.timers.set(time, Timer::Locality(id));
            }
        }
    }

    /// Allocates one container, and says whether the host agreed.
    pub(crate) fn grant(&mut self, round: &mut Round<'_>, id: AskId, node: NodeId) -> bool {
        let distance = Distance::between(&round.view()[id], &round.view()[node]);
        if let Err(refusal) = round.allocate(id, node) {
            log::warn(format!("the host refused a container on {}: {refusal:?}", round.view()[node].host));
            return false;
        }
        let view = round.view();
        let (ask, node) = (&view[id], &view[node]);
        self.note_distance(view, ask, node, distance);
        self.forget_hold(node.id);
        self.charge_app(ask.app, node.partition, ask.size);
        self.recount_ask(id, ask.count);
        self.review_surplus_holds(id);
        if distance != Distance::Anywhere {
            // A place that is used up changes which nodes the ask accepts.
            self.wake_ask(id);
        }
        self.rooms.took(node, self.is_withheld(node));
        true
    }

    pub(crate) fn is_withheld(&self, node: &Node) -> bool {
        node.hold.is_some() || self.preemption.has_claims_on(node.id)
    }

    pub(crate) fn update_room(&mut self, node: &Node) {
        self.rooms.update(node, self.is_withheld(node));
    }

    /// Wakes the parked asks that could use a node, or hold it.
    pub(crate) fn wake_for(&mut self, view: &View, id: NodeId) {
        let (node, calculator) = (&view[id], &self.config.calculator);
        let may_use = |lane: &&AskLane| {
            lane.has_parked() && lane.partition == node.partition && !view.vetoes_group(lane.veto_group, id)
        };
        let mut woken = Vec::new();
        for lane in self.lanes.iter().filter(may_use) {
            let free = node.free();
            if calculator.fits(&calculator.least(lane.needs), &free) {
                let room = if lane.borrows { &free } else { &node.size };
                woken.extend(lane.parked_by_size(|size| calculator.fits(size, room)));
                for trigger in [Trigger::Node(id), Trigger::Place(node.host.clone()), Trigger::Place(node.rack.clone())]
                {
                    woken.extend(lane.parked_for(&trigger));
                }
            }
        }
        woken.into_iter().for_each(|ask| self.wake_ask(ask));
    }
}
