//! Between the core's types and the WIT's.

use std::sync::Arc;

use heddle_core::{Candidate, Change, Condition, Owners, Queue, QueueState, Refusal, Resources};

use crate::bindings::{changes, proposals, types, verdicts};

pub(crate) fn amounts(resources: &Resources) -> Vec<i64> {
    resources.as_slice().to_vec()
}

pub(crate) fn submission(candidate: &Candidate) -> types::Submission {
    let Candidate { user, groups, name, kind, tags, queue, priority, lifetime_s } = candidate.clone();
    types::Submission { user, groups, name, kind, tags, queue, priority, lifetime_s }
}

pub(crate) fn queue_from_plugin(queue: types::Queue) -> Queue {
    Queue {
        path: queue.path,
        leaf: queue.leaf,
        state: match queue.state {
            types::QueueState::Running => QueueState::Running,
            types::QueueState::Draining => QueueState::Draining,
            types::QueueState::Stopped => QueueState::Stopped,
        },
        on_demand: queue.on_demand,
        creates_levels: queue.creates_levels,
        submit_acl: queue.submit_acl,
        admin_acl: queue.admin_acl,
        max_allocation: (!queue.max_allocation.is_empty()).then(|| Resources::from_slice(&queue.max_allocation)),
        partitions: queue.partitions,
        default_partition: queue.default_partition,
    }
}

pub(crate) fn queue_for_plugin(queue: &Queue) -> types::Queue {
    let queue = queue.clone();
    types::Queue {
        path: queue.path,
        leaf: queue.leaf,
        state: match queue.state {
            QueueState::Running => types::QueueState::Running,
            QueueState::Draining => types::QueueState::Draining,
            QueueState::Stopped => types::QueueState::Stopped,
        },
        on_demand: queue.on_demand,
        creates_levels: queue.creates_levels,
        submit_acl: queue.submit_acl,
        admin_acl: queue.admin_acl,
        max_allocation: queue.max_allocation.as_ref().map(amounts).unwrap_or_default(),
        partitions: queue.partitions,
        default_partition: queue.default_partition,
    }
}

pub(crate) fn refusal(refusal: Refusal) -> proposals::Refusal {
    match refusal {
        Refusal::Unknown => proposals::Refusal::Unknown,
        Refusal::NotWanted => proposals::Refusal::NotWanted,
        Refusal::Closed => proposals::Refusal::Closed,
        Refusal::NoRoom => proposals::Refusal::NoRoom,
        Refusal::WrongPartition => proposals::Refusal::WrongPartition,
        Refusal::Avoided => proposals::Refusal::Avoided,
        Refusal::Held => proposals::Refusal::Held,
        Refusal::TooSoon => proposals::Refusal::TooSoon,
        Refusal::Vetoed | Refusal::QueueFull => proposals::Refusal::Other,
    }
}

fn condition(condition: &Condition) -> changes::Condition {
    match condition.clone() {
        Condition::Attribute { name, value, equal: true } => {
            changes::Condition::Has(changes::Attribute { name, value })
        }
        Condition::Attribute { name, value, .. } => changes::Condition::Lacks(changes::Attribute { name, value }),
        Condition::Tags(heddle_core::Cardinality { tag, owners, by_rack, min, max }) => {
            let owners = match owners {
                Owners::Own => changes::Owners::Asker,
                Owners::Others => changes::Owners::Others,
                Owners::All => changes::Owners::All,
                Owners::App(sequence) => changes::Owners::App(sequence),
                Owners::Tagged(tag) => changes::Owners::Tagged(tag),
            };
            changes::Condition::Tags(changes::Cardinality { tag, owners, by_rack, min, max })
        }
    }
}

/// Adds what `change` means to the `fitting` interface, if anything.
pub(crate) fn fit_changes(change: &Change, list: &mut Vec<verdicts::FitChange>) {
    use verdicts::{AskClass, FitChange as Wit, Membership, NodeVerdict};
    match *change {
        Change::ClassSet { class, fleeting } => list.push(Wit::ClassSet(AskClass { id: class.0, fleeting })),
        Change::ClassRemoved(class) => list.push(Wit::ClassRemoved(class.0)),
        Change::AskClass(ask, class) => list.push(Wit::AskJoined(Membership { ask: ask.0, class_id: class.0 })),
        Change::Verdicts(class, ref verdicts) => list.extend(verdicts.iter().map(|&(node, score)| {
            let (vetoed, score) = (score.is_none(), score.unwrap_or(0));
            Wit::VerdictSet(NodeVerdict { class_id: class.0, node: node.0, vetoed, score })
        })),
        _ => {}
    }
}

/// `None` for a change that is not for the `scheduler` interface.
pub(crate) fn change(change: &Change) -> Option<changes::Change> {
    use changes::Change as Wit;
    Some(match *change {
        Change::PartitionSet { partition, ref name, exclusive } => {
            Wit::PartitionSet(changes::Partition { id: partition.0, name: name.to_string(), exclusive })
        }
        Change::PartitionRemoved(partition) => Wit::PartitionRemoved(partition.0),
        Change::NodeSet(node, ref facts) => Wit::NodeSet(changes::Node {
            id: node.0,
            host: facts.host.to_string(),
            rack: facts.rack.to_string(),
            size: amounts(&facts.size),
            partition: facts.partition.0,
            open: facts.open,
            attributes: (facts.attributes.clone().into_iter())
                .map(|(name, value)| changes::Attribute { name, value })
                .collect(),
        }),
        Change::NodeLoad(node, load) => {
            Wit::NodeLoad(changes::Load { node: node.0, memory_mb: load.memory_mb, cores: load.cores })
        }
        Change::NodeRemoved(node) => Wit::NodeRemoved(node.0),
        Change::AppSet(app, ref facts) => {
            let facts = Arc::unwrap_or_clone(facts.clone());
            Wit::AppSet(changes::App {
                id: app.0,
                sequence: facts.sequence,
                queue: facts.queue,
                user: facts.user,
                groups: facts.groups,
                name: facts.name,
                tags: facts.tags,
                priority: facts.priority,
                submitted: facts.submitted,
                master_size: amounts(&facts.master_size),
                master_partition: facts.master_partition.0,
                unmanaged: facts.unmanaged,
                active: facts.active,
            })
        }
        Change::AppAvoids(app, ref places) => Wit::AppAvoids(changes::Avoidance { app: app.0, places: places.clone() }),
        Change::AppRemoved(app) => Wit::AppRemoved(app.0),
        Change::AskAdded { ask, facts, count, since } => Wit::AskAdded(changes::Ask {
            id: ask.0,
            app: facts.app.0,
            priority: facts.priority,
            request_id: facts.request_id,
            count,
            size: amounts(&facts.size),
            partition: facts.partition.0,
            since,
            expected_run_ms: facts.expected_run_ms,
            master: facts.master,
            node: facts.node.map(|node| node.0),
        }),
        Change::AskCount(ask, count) => Wit::AskCount(changes::AskCount { ask: ask.0, count }),
        Change::AskLocality(ask, ref locality) => Wit::AskLocality(changes::Locality {
            ask: ask.0,
            places: (locality.places.iter())
                .map(|place| changes::Place { name: place.name.clone(), count: place.count, relax: place.relax })
                .collect(),
            relax: !locality.strict,
        }),
        Change::AskRemoved(ask) => Wit::AskRemoved(ask.0),
        Change::ContainerAdded(container, facts) => Wit::ContainerAdded(changes::Container {
            id: container.0,
            sequence: facts.sequence,
            app: facts.app.0,
            node: facts.node.0,
            size: amounts(&facts.size),
            partition: facts.partition.0,
            priority: facts.priority,
            allocated: facts.allocated,
            expected_run_ms: facts.expected_run_ms,
            master: facts.master,
        }),
        Change::ContainerResized(container, size) => {
            Wit::ContainerResized(changes::Resize { container: container.0, size: amounts(&size) })
        }
        Change::ContainerRemoved(container) => Wit::ContainerRemoved(container.0),
        Change::HoldSet { node, ask, since } => Wit::HoldSet(changes::Hold { node: node.0, ask: ask.0, since }),
        Change::HoldRemoved(node) => Wit::HoldRemoved(node.0),
        Change::NoticeSet(container, since) => Wit::NoticeSet(changes::Notice { container: container.0, since }),
        Change::NoticeRemoved(container) => Wit::NoticeRemoved(container.0),
        Change::QueueRestored { ref path, last_used } => {
            Wit::QueueRestored(changes::OnDemandQueue { path: path.clone(), last_used })
        }
        Change::AskTerms(ask, ref terms) => Wit::AskTerms(changes::Terms {
            ask: ask.0,
            tags: terms.tags.to_vec(),
            any_of: terms.any_of.iter().map(|all| all.iter().map(condition).collect()).collect(),
        }),
        Change::AskGang { ask, gathered, since } => Wit::AskGang(changes::Gang { ask: ask.0, gathered, since }),
        Change::ContainerTags(container, ref tags) => {
            Wit::ContainerTagged(changes::ContainerTags { container: container.0, tags: tags.to_vec() })
        }
        Change::ReservationSet(ref facts) => Wit::ReservationSet(changes::Reservation {
            id: facts.id.to_string(),
            queue: facts.queue.clone(),
            user: facts.user.clone(),
            period_ms: facts.period_ms,
            slots: (facts.slots.iter())
                .map(|slot| changes::Slot { start: slot.start, end: slot.end, size: amounts(&slot.size) })
                .collect(),
        }),
        Change::ReservationRemoved(id) => Wit::ReservationRemoved(id.to_string()),
        Change::PastUsage(_)
        | Change::ClassSet { .. }
        | Change::ClassRemoved(_)
        | Change::AskClass(..)
        | Change::Verdicts(..) => return None,
    })
}
