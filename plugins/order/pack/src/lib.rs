//! The `pack` order: the fullest node that has room goes first, which leaves whole nodes free for large containers, or to
//! be turned off.

use heddle_plugin_sdk::order::{Key, NodeStanding, Order, Subject, sortable};
use heddle_plugin_sdk::{Invalid, Plugin, Settings};

pub struct Pack;

impl Plugin for Pack {
    const SUMMARY: &str = "Puts each container on the fullest node that has room";

    fn configure(_: &mut Settings) -> Result<Self, Invalid> {
        Ok(Pack)
    }
}

impl Order for Pack {
    fn rank_node(&self, standing: &NodeStanding, _: &dyn Subject) -> Key {
        Key::new(sortable(-standing.fullness()), standing.free_memory_mb, 0)
    }
}

heddle_plugin_sdk::export!(order Pack);
