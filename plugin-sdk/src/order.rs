//! Order plugins, which rank sibling queues, a queue's applications, or nodes.

use std::any::Any;

use crate::bindings::order::exports::heddle::plugin::order::Guest;
pub use crate::bindings::ranks::{AppStanding, Key, NodeStanding, QueueStanding};
use crate::bindings::subject;
pub use crate::bindings::subject::{AppDetails, NodeDetails, Usage};
use crate::export::{Entry, Exported, with_instance};
use crate::{Invalid, Plugin, Settings};

/// Gives each subject a key; lower keys go first. What is left out ranks all subjects alike.
#[allow(unused_variables)]
pub trait Order: Plugin {
    /// Ranks a queue among its siblings, in one partition.
    fn rank_queue(&self, standing: &QueueStanding, subject: &dyn Subject) -> Key {
        Key::fixed(0, 0, 0)
    }

    /// Ranks an application among those of its leaf queue.
    fn rank_app(&self, standing: &AppStanding, subject: &dyn Subject) -> Key {
        Key::fixed(0, 0, 0)
    }

    /// Ranks a node among those of its partition, for whichever container comes next.
    fn rank_node(&self, standing: &NodeStanding, subject: &dyn Subject) -> Key {
        Key::fixed(0, 0, 0)
    }
}

/// More about what is being ranked. Each method is a call to the host, so ask only for what the key needs.
pub trait Subject {
    /// The path of the queue that is ranked, or on whose behalf an application or node is.
    fn queue(&self) -> String;
    /// `None` unless an application is being ranked.
    fn app(&self) -> Option<AppDetails>;
    /// `None` unless a node is being ranked.
    fn node(&self) -> Option<NodeDetails>;

    /// How long the application is expected to run. `None` if it has not said, or if no application is being ranked.
    fn expected_run_ms(&self) -> Option<u64> {
        None
    }

    /// What the user and the queue have had of the cluster. Whatever asks for this is ranked again when it changes.
    fn past_usage(&self) -> Usage {
        Usage { user: 0.0, queue: 0.0, total: 0.0 }
    }
}

impl Key {
    /// A key that holds until what the subject uses or has pending changes.
    pub fn new(first: i64, second: i64, third: i64) -> Self {
        Key { first, second, third, valid_until: 0, ignores_usage: false }
    }

    /// A key that does not depend on what the subject uses or has pending.
    pub fn fixed(first: i64, second: i64, third: i64) -> Self {
        Key { ignores_usage: true, ..Key::new(first, second, third) }
    }

    /// The fields to sort by.
    pub fn rank(&self) -> [i64; 3] {
        [self.first, self.second, self.third]
    }
}

impl QueueStanding {
    /// The key of YARN's `PriorityUtilizationQueueOrderingPolicy`, for a queue of this `priority`.
    ///
    /// Queues that may name the partition go first, then those with a guarantee, then those still below it. Within
    /// each class the order is by priority, by the part of the guarantee in use, and by the larger guarantee.
    pub fn utilization_key(&self, priority: i32) -> Key {
        let unguaranteed = self.guaranteed <= 0.0;
        // Single precision, so that equal ratios tie although their divisions round differently.
        let utilization = if unguaranteed { self.used } else { self.used / self.guaranteed } as f32;
        let class = 4 * i64::from(!self.has_access) + 2 * i64::from(unguaranteed) + i64::from(utilization >= 1.0);
        Key::new((class << 33) - i64::from(priority), sortable(utilization.into()), sortable(-self.guaranteed))
    }
}

impl NodeStanding {
    /// The part of its memory or of its vcores that has been granted, whichever is larger.
    pub fn fullness(&self) -> f64 {
        let part = |free: i64, all: i64| 1.0 - free as f64 / all.max(1) as f64;
        part(self.free_memory_mb, self.memory_mb).max(part(self.free_vcores, self.vcores))
    }
}

/// A key field that sorts as `value` does.
pub fn sortable(value: f64) -> i64 {
    // Adding zero turns -0.0 into 0.0. Negative floats sort backwards by their bits, so those are flipped.
    let bits = (value + 0.0).to_bits() as i64;
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

struct Host;

impl Subject for Host {
    fn queue(&self) -> String {
        subject::queue()
    }

    fn app(&self) -> Option<AppDetails> {
        subject::app()
    }

    fn node(&self) -> Option<NodeDetails> {
        subject::node()
    }

    fn expected_run_ms(&self) -> Option<u64> {
        Some(subject::expected_run_ms()).filter(|&ms| ms > 0)
    }

    fn past_usage(&self) -> Usage {
        subject::past_usage()
    }
}

#[doc(hidden)]
pub fn start<T: Order>(settings: &mut Settings) -> Result<Box<dyn Any>, Invalid> {
    Ok(Box::new(T::configure(settings)?))
}

impl<E: Entry<Plugin: Order>> Guest for Exported<E> {
    fn rank_queue(standing: QueueStanding) -> Key {
        with_instance(|order: &mut E::Plugin| order.rank_queue(&standing, &Host))
    }

    fn rank_app(standing: AppStanding) -> Key {
        with_instance(|order: &mut E::Plugin| order.rank_app(&standing, &Host))
    }

    fn rank_node(standing: NodeStanding) -> Key {
        with_instance(|order: &mut E::Plugin| order.rank_node(&standing, &Host))
    }
}

#[cfg(test)]
mod tests {
    use super::sortable;

    #[test]
    fn sortable_keeps_the_order_of_floats() {
        let rising = [f64::NEG_INFINITY, -2.5, -1e-9, 0.0, 1e-9, 0.5, 3.0, f64::INFINITY];
        assert!(rising.map(sortable).windows(2).all(|pair| pair[0] < pair[1]));
        assert_eq!(sortable(-0.0), sortable(0.0));
    }
}
