//! `capacity` and its order plugins compiled for this machine, on the SDK's stand-in for a host.

use std::time::{Duration, Instant};

use heddle_plugin_sdk::Settings;
use heddle_plugin_sdk::scheduler::testing::{Bench, install_order};
use heddle_plugin_sdk::scheduler::{ContainerId, Resources};
use scheduler_capacity::Capacity;

use crate::shape::{NODE_ROOM, Shape};

pub struct Native {
    bench: Bench<Capacity>,
    /// The stand-in numbers containers in the order of their birth.
    oldest: u32,
}

impl Native {
    pub fn new(shape: Shape) -> Native {
        install_order::<order_fifo::Fifo>("fifo");
        install_order::<order_utilization::Utilization>("utilization");
        let mut bench = Bench::new(Settings::new(shape.settings())).unwrap();
        (0..shape.nodes).for_each(|_| _ = bench.add_node(Resources::new(1024, 1) * NODE_ROOM as u32));
        for (user, queue) in shape.owners() {
            let app = bench.submit(&user, &queue).unwrap();
            bench.ask(app, 1_000_000, Resources::new(1024, 1));
        }
        bench.schedule(1000);
        assert_eq!(bench.view().containers().len(), shape.nodes * NODE_ROOM);
        Native { bench, oldest: 0 }
    }

    /// How long the scheduler takes to hear that the oldest containers have ended, and to hand out their room.
    pub fn replace(&mut self, count: usize) -> Duration {
        let (full, began) = (self.bench.view().containers().len(), Instant::now());
        (self.oldest..).take(count).for_each(|id| self.bench.finish(ContainerId(id)));
        self.oldest += count as u32;
        self.bench.schedule(self.bench.view().now() + 1);
        assert_eq!(self.bench.view().containers().len(), full);
        began.elapsed()
    }
}
