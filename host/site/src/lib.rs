//! Turns a config folder into what the core needs to know about a site: its settings, its lists of hosts, and its
//! users' groups. The manager and the simulator both read through it. `docs/config-reference.md` lists the keys.

mod groups;
mod nodes;
mod resources;
mod settings;

pub use groups::{Groups, own_user};
pub use nodes::{dynamic_sizes, host_lists, label_mapping};
pub use settings::{access, min_version, settings};
