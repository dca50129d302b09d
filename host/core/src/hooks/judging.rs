//! Sorts asks into classes, has the `fit` plugins judge what is stale, and tells the scheduler what has changed.

use std::num::NonZeroU64;
use std::sync::Arc;

use super::classes::KeptVerdict;
use super::{Application, Classes, Fact, FitAsk, FitNode, Judge, Judgement, Veto};
use crate::audit::{Problems, expect_that};
use crate::deadlines::Timer;
use crate::{AppKey, AskKey, Change, ClassKey, Cluster, NodeKey, Refusal};

pub(super) const NODES_PER_CALL: usize = 1024;
/// [`Cluster::judge_stale`] begins no further class once it has had this many verdicts.
const VERDICTS_PER_STEP: usize = 8192;
/// However few nodes there are, no more classes than this have verdicts at once.
const MAX_PLACED_CLASSES: usize = 1024;
const MAX_IDLE_CLASSES: usize = 64;
/// How long a class keeps its verdicts while others wait for a place.
const CLASS_TENURE_MS: u64 = 5000;
/// How long a verdict holds if it had run out when it was given, or was not given at all.
const RETRY_MS: u64 = 1000;

impl Cluster {
    /// Replaces the chain of `fit` plugins. Each ask is listed again, in its new class. Not for use during a turn.
    pub fn set_judge(&mut self, judge: Option<Arc<dyn Judge>>) {
        if judge.is_none() && self.hooks.judge.is_none() {
            return;
        }
        let asks: Vec<_> = self.asks.iter().map(|(key, ask)| (key, ask.listed)).collect();
        for &(key, _) in &asks {
            self.unlist_ask(key);
            self.asks.set_class(key, None);
        }
        for class in self.hooks.classes.keys() {
            self.deadlines.cancel(Timer::VerdictsOver(class));
            self.outbox.changes.push(Change::ClassRemoved(class));
        }
        self.deadlines.cancel(Timer::TenureOver);
        self.hooks.classes = Classes::new(judge.as_ref().map(|judge| judge.reads()).unwrap_or_default());
        self.hooks.judge = judge;
        for node in self.nodes.keys() {
            self.note_listing(node);
        }
        for (key, since) in asks {
            self.classify(key);
            if let Some(since) = since {
                self.list_ask_since(key, since);
            }
        }
    }

    /// Data that the `fit` plugins have read has changed, so all their verdicts are stale.
    pub fn forget_verdicts(&mut self) {
        self.hooks.classes.make_all_stale();
    }

    /// Replaces stale verdicts, a whole class at a time. If many are stale it leaves some, and
    /// [`Cluster::has_changes`] stays true. Not for use during a turn.
    pub fn judge_stale(&mut self) {
        if !self.hooks.classes.has_work() {
            return;
        }
        if std::mem::take(&mut self.hooks.classes.may_place) || self.hooks.classes.placed().len() > self.places() {
            self.place_classes();
        }
        let mut verdicts = 0;
        while verdicts < VERDICTS_PER_STEP
            && let Some(class) = self.hooks.classes.next_due()
        {
            verdicts += self.judge_class(class);
        }
    }

    /// Puts an ask that the scheduler does not know into its class.
    pub(crate) fn classify(&mut self, key: AskKey) {
        if self.hooks.judge.is_none() {
            return;
        }
        let (class, is_new) = self.hooks.classes.join(self.fit_ask(key));
        if is_new {
            self.outbox.changes.push(self.hooks.classes.as_change(class));
        }
        if let Some(earlier) = self.asks.set_class(key, Some(class)) {
            self.leave_class(earlier);
        }
    }

    /// Follows a change in an application's facts. To the scheduler, an ask of another class is another ask.
    pub(crate) fn classify_again(&mut self, app: AppKey) {
        for key in self.all_asks_of(app) {
            let (class, since) = (self.asks[key].class, self.asks[key].listed);
            if class.is_some_and(|class| *self.hooks.classes[class].ask != self.fit_ask(key)) {
                self.unlist_ask(key);
                self.classify(key);
                if let Some(since) = since {
                    self.list_ask_since(key, since);
                }
            }
        }
    }

    pub(crate) fn leave_class(&mut self, class: ClassKey) {
        if !self.hooks.classes.leave(class) {
            return;
        }
        self.deadlines.cancel(Timer::VerdictsOver(class));
        if self.hooks.classes[class].verdicts.is_none() {
            self.remove_class(class);
        } else if self.hooks.classes.idle().len() > MAX_IDLE_CLASSES {
            self.remove_class(self.hooks.classes.idle()[0]);
        }
    }

    /// Follows a change in what the scheduler knows of a node.
    pub(crate) fn note_listing(&mut self, node: NodeKey) {
        let classes = &mut self.hooks.classes;
        match (&self.hooks.judge, self.nodes[node].listed()) {
            (None, _) => {}
            (Some(_), Some(_)) => classes.note_node(node),
            (Some(_), None) => classes.forget_node(node),
        }
    }

    /// One of the facts of a usable node that change often has done so.
    pub(crate) fn note_fact(&mut self, node: NodeKey, fact: Fact) {
        if self.hooks.classes.reads.has(fact) {
            self.hooks.classes.note_node(node);
        }
    }

    /// The last check before an allocation on a node that the kept verdict allows. Gives the chosen devices.
    pub(crate) fn confirm_verdict(&mut self, class: ClassKey, node: NodeKey) -> Result<Vec<String>, Refusal> {
        let classes = &self.hooks.classes;
        if classes.is_fresh(class, node, self.clock.now()) {
            let chosen = classes[class].verdicts.as_ref().and_then(|kept| kept.devices.get(&node));
            return Ok(chosen.cloned().unwrap_or_default());
        }
        match self.judgements(class, &[node]).pop() {
            Some(Judgement { veto: None, devices, .. }) => Ok(devices),
            _ => {
                self.turn.vetoed.push((class, node));
                Err(Refusal::Vetoed)
            }
        }
    }

    /// Tells the scheduler of a veto that it ran into during its turn. The verdict stays stale.
    pub(crate) fn keep_veto(&mut self, class: ClassKey, node: NodeKey) {
        if let Some(kept) = &mut self.hooks.classes[class].verdicts
            && kept.by_node[node].score.take().is_some()
        {
            self.announce_verdicts(class, vec![(node, None)]);
        }
    }

    /// Reasons are not kept, since each node may have its own.
    pub(crate) fn reason_for_veto(&self, class: ClassKey, node: NodeKey) -> Option<Veto> {
        self.judgements(class, &[node]).pop()?.veto
    }

    /// Replaces the stale verdicts of a class that has asks, and gives their number.
    pub(crate) fn judge_class(&mut self, class: ClassKey) -> usize {
        let now = self.clock.now();
        let stale = self.hooks.classes.take_stale(class, now);
        for nodes in stale.chunks(NODES_PER_CALL) {
            let mut judgements = self.judgements(class, nodes).into_iter();
            let kept = self.hooks.classes[class].verdicts.as_mut().expect("only kept verdicts can be stale");
            let mut changed = Vec::new();
            for &node in nodes {
                let (score, devices, valid_until) = match judgements.next() {
                    Some(it) => (it.veto.is_none().then_some(it.score), it.devices, it.valid_until),
                    None => (None, Vec::new(), now + RETRY_MS),
                };
                let valid_until =
                    NonZeroU64::new(if (1..=now).contains(&valid_until) { now + RETRY_MS } else { valid_until });
                if let Some(until) = valid_until {
                    kept.first_expiry = Some(kept.first_expiry.map_or(until.get(), |first| first.min(until.get())));
                }
                if score.is_some() && !devices.is_empty() && self.devices.node_has_any(node) {
                    kept.devices.insert(node, devices);
                } else {
                    kept.devices.remove(&node);
                }
                if std::mem::replace(&mut kept.by_node[node], KeptVerdict { score, valid_until }).score != score {
                    changed.push((node, score));
                }
            }
            self.announce_verdicts(class, changed);
        }
        match self.hooks.classes[class].verdicts.as_ref().and_then(|kept| kept.first_expiry) {
            Some(first) => self.deadlines.set(Timer::VerdictsOver(class), first),
            None => self.deadlines.cancel(Timer::VerdictsOver(class)),
        }
        stale.len()
    }

    /// How many classes may have verdicts. It falls as nodes join.
    fn places(&self) -> usize {
        (self.settings.max_verdicts / self.hooks.classes.node_count().max(1)).clamp(1, MAX_PLACED_CLASSES)
    }

    /// Gives places to the classes that wait: free ones, then those of idle classes, then those whose tenure is over.
    fn place_classes(&mut self) {
        let places = self.places();
        while self.hooks.classes.placed().len() > places {
            match self.hooks.classes.idle().front() {
                Some(&idle) => self.remove_class(idle),
                None => self.displace_class(self.hooks.classes.placed()[0]),
            }
        }
        self.deadlines.cancel(Timer::TenureOver);
        let mut unplaced = self.hooks.classes.waiting_count();
        while unplaced > 0 {
            let classes = &mut self.hooks.classes;
            if classes.placed().len() < places {
                classes.place_next(self.clock.now());
                unplaced -= 1;
            } else if let Some(&idle) = classes.idle().front() {
                self.remove_class(idle);
            } else {
                let oldest = classes.placed()[0];
                if classes[oldest]
                    .verdicts
                    .as_ref()
                    .is_some_and(|it| it.kept_since + CLASS_TENURE_MS > self.clock.now())
                {
                    break;
                }
                self.displace_class(oldest);
            }
        }
        let classes = &self.hooks.classes;
        let oldest = classes.placed().front().and_then(|&oldest| classes[oldest].verdicts.as_ref());
        if let Some(kept) = oldest.filter(|_| classes.waiting_count() > 0) {
            self.deadlines.set(Timer::TenureOver, kept.kept_since + CLASS_TENURE_MS);
        }
    }

    fn displace_class(&mut self, class: ClassKey) {
        for node in self.nodes.keys() {
            self.drop_hold_of_class(class, node);
        }
        self.hooks.classes.displace(class);
        self.deadlines.cancel(Timer::VerdictsOver(class));
        self.outbox.changes.push(self.hooks.classes.as_change(class));
    }

    fn remove_class(&mut self, class: ClassKey) {
        self.hooks.classes.remove(class);
        self.outbox.changes.push(Change::ClassRemoved(class));
    }

    fn announce_verdicts(&mut self, class: ClassKey, changed: Vec<(NodeKey, Option<i64>)>) {
        for &(node, _) in changed.iter().filter(|(_, score)| score.is_none()) {
            self.drop_hold_of_class(class, node);
        }
        if !changed.is_empty() {
            self.outbox.changes.push(Change::Verdicts(class, changed.into()));
        }
    }

    fn drop_hold_of_class(&mut self, class: ClassKey, node: NodeKey) {
        if self.asks.hold_on(node).is_some_and(|(ask, _)| self.asks[ask].class == Some(class)) {
            self.drop_hold(node);
        }
    }

    fn judgements(&self, class: ClassKey, nodes: &[NodeKey]) -> Vec<Judgement> {
        let judge = self.hooks.judge.as_ref().expect("there are classes only while there is a judge");
        let nodes: Vec<_> = nodes.iter().map(|&node| self.fit_node(node)).collect();
        judge.judge(self.clock.now(), &self.hooks.classes[class].ask, &nodes)
    }

    fn fit_ask(&self, key: AskKey) -> FitAsk {
        let (ask, reads) = (&self.asks[key], self.hooks.classes.reads);
        let app = &self.apps[ask.facts.app].record.facts;
        let terms = ask.terms.as_ref().filter(|_| reads.has(Fact::AllocationTags));
        FitAsk {
            app: Application {
                user: reads.show(Fact::User, &app.user),
                groups: reads.show(Fact::Groups, &app.groups),
                queue: reads.show(Fact::Queue, &app.queue),
                name: reads.show(Fact::Name, &app.name),
                kind: reads.show(Fact::Kind, &app.kind),
                tags: reads.show(Fact::Tags, &app.tags),
                priority: reads.show(Fact::Priority, &app.priority),
            },
            size: reads.show(Fact::Size, &ask.facts.size),
            master: reads.show(Fact::Master, &ask.facts.master),
            expected_run_ms: reads.show(Fact::ExpectedRun, &ask.facts.expected_run_ms),
            allocation_tags: terms.map_or_else(Vec::new, |terms| terms.tags.to_vec()),
        }
    }

    fn fit_node(&self, key: NodeKey) -> FitNode {
        let (node, reads) = (&self.nodes[key], self.hooks.classes.reads);
        let facts = node.listed().expect("only usable nodes are judged").clone();
        FitNode {
            partition: self.partitions[facts.partition].name.clone(),
            free: reads.show(Fact::Free, &(facts.size - self.containers.used_on(key)).at_least_zero()),
            load: reads.show(Fact::Load, &node.listed_load()),
            free_devices: if reads.has(Fact::Devices) {
                self.devices.free_on(key).cloned().collect()
            } else {
                Vec::new()
            },
            facts,
        }
    }

    pub(crate) fn audit_classes(&self, problems: &mut Problems) {
        let (classes, has_judge) = (&self.hooks.classes, self.hooks.judge.is_some());
        let nodes = self.nodes.iter().filter(|(_, node)| has_judge && node.listed().is_some());
        let nodes: Vec<_> = nodes.map(|(key, _)| key).collect();
        classes.audit(self.asks.values().filter_map(|ask| ask.class), &nodes, problems);
        for (key, ask) in self.asks.iter() {
            let facts = ask.class.and_then(|class| classes.get(class)).map(|class| &*class.ask);
            let expected = has_judge.then(|| self.fit_ask(key));
            expect_that!(problems, facts == expected.as_ref(), "{key:?} is in the wrong class");
            let is_allowed = |&node: &NodeKey| ask.class.is_none_or(|class| classes.score(class, node).is_some());
            expect_that!(
                problems,
                facts.is_none() || ask.held_nodes.iter().all(is_allowed),
                "{key:?} holds a vetoed node"
            );
        }
    }
}
