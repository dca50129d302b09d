//! The `spread` order: the node with the largest part of its room free goes first, which evens out the load.

use heddle_plugin_sdk::order::{Key, NodeStanding, Order, Subject, sortable};
use heddle_plugin_sdk::{Invalid, Plugin, Settings};

pub struct Spread;

impl Plugin for Spread {
    const SUMMARY: &str = "Puts each container on the emptiest node";

    fn configure(_: &mut Settings) -> Result<Self, Invalid> {
        Ok(Spread)
    }
}

impl Order for Spread {
    fn rank_node(&self, standing: &NodeStanding, _: &dyn Subject) -> Key {
        Key::new(sortable(standing.fullness()), -standing.free_memory_mb, 0)
    }
}

heddle_plugin_sdk::export!(order Spread);
