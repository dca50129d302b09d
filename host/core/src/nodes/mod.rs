//! What agents and admins do to nodes.

pub(crate) mod decommission;
pub(crate) mod health;
pub(crate) mod labels;
mod lifecycle;
pub(crate) mod orders;
mod resize;
pub(crate) mod target;
pub(crate) mod tracker;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::{HostLists, NodeId, Resources, Target};

/// What admins have said of nodes, whether or not those have registered.
#[derive(Default)]
pub(crate) struct NodeSettings {
    host_lists: HostLists,
    /// Sizes that override what a node registers with.
    dynamic_sizes: FxHashMap<NodeId, Resources>,
    /// Excluded by command.
    pub taken_out: BTreeSet<Target>,
    /// From admins or from the mapping.
    pub labels: BTreeMap<Target, String>,
    /// By host.
    pub attributes: FxHashMap<Arc<str>, BTreeMap<String, String>>,
}
