//! Finds gangs that each hold a part of what they need, and so would wait for each other for ever.

use std::collections::BTreeMap;

use heddle_core::{AppKey, AskKey, Cluster, ContainerFacts, NodeKey, Resources};

use super::{Streak, slots};
use crate::rehearsal::{Ask, LedgerCopy};

/// Bounds the time that one look takes from the manager's loop.
const MAX_PAIRS_PER_LOOK: usize = 1_000_000;

/// The unfinished gangs at the last look, with how many containers each lacked, if there were several.
#[derive(Default)]
pub(super) struct Gangs(Option<(Vec<(AskKey, u32)>, Streak)>);

impl Gangs {
    pub fn has_suspects(&self) -> bool {
        self.0.is_some()
    }

    pub fn look(&mut self, ledger: &LedgerCopy, cluster: &Cluster, limit_ms: u64) -> Option<String> {
        let lacking = |&key: &AskKey| Some((key, ledger.asks.get(&key)?.count)).filter(|&(_, count)| count > 0);
        let (gangs, earlier) = (Vec::from_iter(ledger.gathering.iter().filter_map(lacking)), self.0.take());
        if gangs.len() < 2 || gangs.len() * ledger.nodes.len() > MAX_PAIRS_PER_LOOK {
            return None;
        }
        let earlier = earlier.filter(|(same, _)| *same == gangs).map(|(_, streak)| streak);
        let streak = Streak::continued(earlier, cluster.now());
        if !streak.has_lasted(limit_ms, cluster.now()) {
            self.0 = Some((gangs, streak));
            return None;
        }
        let keys = Vec::from_iter(gangs.iter().map(|&(key, _)| key));
        block_each_other(ledger, cluster, &keys).then(|| {
            let show = |key: &AskKey| {
                let Ask { facts, count, gang, .. } = &ledger.asks[key];
                let (app, has) = (&ledger.apps[&facts.app], gang.map_or(0, |(gathered, _)| gathered));
                format!("{:?} of {} has {has} of {}", app.name, app.user, has + count)
            };
            let (count, first, second) = (keys.len(), show(&keys[0]), show(&keys[1]));
            format!("it let {count} gangs block each other for {limit_ms} ms: {first}, and {second}")
        })
    }
}

fn is_gathered_by(container: &ContainerFacts, ask: &Ask) -> bool {
    let is_since = ask.gang.is_some_and(|(_, since)| container.allocated >= since);
    is_since && !container.master && (container.priority, container.size) == (ask.facts.priority, ask.facts.size)
}

/// Whether none could come together even if all other work ended, while one could if the rest gave up.
fn block_each_other(ledger: &LedgerCopy, cluster: &Cluster, gangs: &[AskKey]) -> bool {
    let mut by_app = BTreeMap::<AppKey, Vec<&Ask>>::new();
    for ask in gangs.iter().map(|key| &ledger.asks[key]) {
        by_app.entry(ask.facts.app).or_default().push(ask);
    }
    // On each node: the gangs' AMs, and what the gangs have gathered.
    let mut taken = BTreeMap::<NodeKey, (Resources, Resources)>::new();
    // The same by application, for the site's maximums.
    let (mut masters_of, mut all_of) = (BTreeMap::<AppKey, Resources>::new(), BTreeMap::<AppKey, Resources>::new());
    for container in ledger.containers.values().map(|container| &container.facts) {
        let Some(asks) = by_app.get(&container.app) else { continue };
        let (masters, gathered) = taken.entry(container.node).or_default();
        if container.master {
            *masters += container.size;
            *masters_of.entry(container.app).or_default() += container.size;
        } else if asks.iter().any(|ask| is_gathered_by(container, ask)) {
            *gathered += container.size;
        } else {
            continue;
        }
        *all_of.entry(container.app).or_default() += container.size;
    }

    let mut one_could_alone = false;
    for &key in gangs {
        let Ask { facts, count, gang, .. } = &ledger.asks[&key];
        let (mut beside_others, mut alone) = (0, 0);
        for (node_key, node) in ledger.nodes.iter().filter(|(node, _)| cluster.check_fit(key, **node).is_ok()) {
            let (masters, gathered) = taken.get(node_key).copied().unwrap_or_default();
            beside_others += slots(&facts.size, &(node.facts.size - masters - gathered));
            alone += slots(&facts.size, &(node.facts.size - masters));
        }
        beside_others = beside_others.min(slots(&facts.size, &ledger.queue_room(facts, &all_of)));
        alone = alone.min(slots(&facts.size, &ledger.queue_room(facts, &masters_of)));
        if beside_others >= u64::from(*count) {
            return false;
        }
        one_could_alone |= alone >= u64::from(count + gang.map_or(0, |(gathered, _)| gathered));
    }
    one_could_alone
}
