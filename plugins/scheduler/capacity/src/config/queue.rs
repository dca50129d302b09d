//! Reads one queue's properties, with what it inherits from its parent.

use std::collections::{BTreeMap, BTreeSet};

use heddle_plugin_sdk::scheduler::{Ranker, Resources};

use super::amounts::{kind_of, pairs, quantity};
use super::partitions::Partitions;
use super::plans::PlanConfig;
use super::priority::{PriorityAcl, priority};
use super::source::Scope;
use super::{Config, MAX_DEPTH, count};

pub struct QueueConfig {
    pub path: String,
    /// Where its properties are looked for, the most specific first.
    pub(super) prefixes: Vec<String>,
    pub leaf: bool,
    pub origin: Origin,
    /// The names of the configured children.
    pub(super) children: Vec<String>,
    pub creation: Creation,
    /// If it is reservable.
    pub plan: Option<PlanConfig>,
    pub stopped: bool,
    pub priority: i32,
    /// How it ranks its children or its applications.
    pub order: Order,
    pub partitions: Partitions,
    pub submit_acl: String,
    pub admin_acl: String,
    pub max_allocation: Resources,
    /// The least that the user limit falls to, as a fraction of the queue.
    pub user_minimum: f64,
    /// The most that one user gets, as a multiple of the guarantee.
    pub user_factor: Option<f64>,
    pub user_weights: BTreeMap<String, f64>,
    /// Without it, the queue has its share of the cluster's limit.
    pub max_apps: Option<u32>,
    pub max_parallel_apps: Option<u32>,
    pub default_priority: i32,
    pub priority_acls: Vec<PriorityAcl>,
    pub max_lifetime_s: Option<u64>,
    /// As set here or on an ancestor. Without it, the maximum serves.
    pub default_lifetime_s: Option<u64>,
    pub preemptable: bool,
    pub preemptable_within: bool,
    pub removed_when_idle: bool,
}

/// What brought a queue into being.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Configured,
    Managed,
    Flexible,
    /// Under a plan: the leaf of a reservation, and the one for all else.
    Reserved,
    Unreserved,
}

/// Which queues a submission may create under a parent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Creation {
    Never,
    /// Leaves from one template. `strict` refuses one whose guarantee the parent cannot cover.
    Managed {
        max_queues: u32,
        strict: bool,
    },
    Flexible {
        max_queues: u32,
        levels: u8,
    },
}

/// An order plugin and its settings.
#[derive(Clone)]
pub struct Order {
    pub name: String,
    settings: Vec<(String, String)>,
}

impl Origin {
    fn is_on_demand(self) -> bool {
        !matches!(self, Origin::Configured | Origin::Unreserved)
    }
}

impl Creation {
    pub fn levels(self) -> u8 {
        match self {
            Creation::Never => 0,
            Creation::Managed { .. } => 1,
            Creation::Flexible { levels, .. } => levels,
        }
    }
}

impl Order {
    fn for_parents() -> Order {
        Order { name: "utilization".into(), settings: Vec::new() }
    }

    pub fn open(&self, queue: &str) -> Result<Ranker, String> {
        Ranker::open(&self.name, &self.settings, queue)
    }
}

impl QueueConfig {
    pub(super) fn configured(config: &Config, path: String, parent: Option<&QueueConfig>) -> QueueConfig {
        let prefixes = vec![format!("{path}.")];
        let keys = config.source.scope(prefixes.clone());
        let creation = read_creation(&keys);
        let children = read_children(&keys, &path);
        if matches!(creation, Creation::Managed { .. }) && !children.is_empty() {
            keys.warn("queues", format!("these queues take from what {path} has for the ones that it makes on demand"));
        }
        let leaf = children.is_empty() && creation == Creation::Never && parent.is_some();
        let queue = QueueConfig::read(config, path, prefixes, parent, leaf, Origin::Configured);
        match PlanConfig::read(config, &keys, leaf) {
            None => QueueConfig { children, creation, ..queue },
            plan => QueueConfig { plan, leaf: false, order: Order::for_parents(), ..queue },
        }
    }

    pub(super) fn read(
        config: &Config,
        path: String,
        prefixes: Vec<String>,
        parent: Option<&QueueConfig>,
        leaf: bool,
        origin: Origin,
    ) -> QueueConfig {
        let (keys, global) = (config.source.scope(prefixes.clone()), config.source.global());
        let number = |property| keys.number(property).or_else(|| global.number(property));
        let acl = |property| keys.raw(property).unwrap_or(if parent.is_none() { "*" } else { " " }).to_owned();
        let allows = |opt_out, inherited: fn(&QueueConfig) -> bool| {
            keys.flag(opt_out).map_or_else(|| parent.is_none_or(inherited), |disabled| !disabled)
        };
        let user_factor = match origin {
            // Such a queue's guarantee shrinks as siblings appear, so it is no measure for a user.
            Origin::Flexible => keys.number("user-limit-factor"),
            _ => number("user-limit-factor").or(Some(1.0)),
        };
        let user_minimum = number("minimum-user-limit-percent").unwrap_or(100.0) / 100.0;
        let max_apps = keys.integer("maximum-applications").filter(|&max| max >= 0);
        let max_apps = max_apps.or_else(|| global.integer("global-queue-max-application").filter(|&max| max > 0));
        let (max_lifetime_s, default_lifetime_s) = read_lifetimes(&keys, parent);
        QueueConfig {
            children: Vec::new(),
            creation: Creation::Never,
            plan: None,
            stopped: read_stopped(&keys, parent),
            priority: keys.parse("priority", priority).unwrap_or(0),
            order: read_order(&keys, &path, parent, leaf),
            partitions: Partitions::read(config, &keys, parent.map(|parent| &parent.partitions), leaf, origin),
            submit_acl: acl("acl_submit_applications"),
            admin_acl: acl("acl_administer_queue"),
            max_allocation: read_max_allocation(config, &keys, parent),
            user_minimum,
            user_factor: user_factor.filter(|&factor| factor != -1.0),
            user_weights: read_user_weights(&keys, parent, leaf.then_some(user_minimum)),
            max_apps: max_apps.map(count),
            max_parallel_apps: keys.integer("max-parallel-apps").or(global.integer("max-parallel-apps")).map(count),
            default_priority: keys.parse("default-application-priority", priority).unwrap_or(0),
            priority_acls: keys.parse("acl_application_max_priority", PriorityAcl::parse_all).unwrap_or_default(),
            max_lifetime_s,
            default_lifetime_s,
            preemptable: allows("disable_preemption", |parent| parent.preemptable),
            preemptable_within: allows("intra-queue-preemption.disable_preemption", |parent| parent.preemptable_within),
            removed_when_idle: origin.is_on_demand()
                && keys.flag("auto-queue-creation-v2.queue-auto-removal.enable").unwrap_or(true),
            path,
            prefixes,
            leaf,
            origin,
        }
    }

    pub fn on_demand(&self) -> bool {
        self.origin.is_on_demand()
    }

    /// The last part of its path.
    pub fn name(&self) -> &str {
        self.path.rsplit('.').next().unwrap_or_default()
    }
}

fn read_children(keys: &Scope, path: &str) -> Vec<String> {
    let mut names = keys.list("queues").unwrap_or_default();
    if !names.is_empty() && path.split('.').count() >= MAX_DEPTH {
        keys.refuse("queues", format!("queues cannot be more than {MAX_DEPTH} levels deep"));
        return Vec::new();
    }
    let mut seen = BTreeSet::new();
    names.retain(|name| {
        let (dotted, first) = (name.contains('.'), seen.insert(*name));
        if dotted {
            keys.refuse("queues", format!("the name {name:?} has a dot; list only the last part of a queue's path"));
        } else if !first {
            keys.warn("queues", format!("{name} is listed twice"));
        }
        first && !dotted
    });
    names.into_iter().map(String::from).collect()
}

fn read_creation(keys: &Scope) -> Creation {
    const DEPTH: &str = "auto-queue-creation-v2.maximum-queue-depth";
    let max_queues = |property| keys.integer(property).map_or(1000, count);
    if keys.flag("auto-create-child-queue.enabled").unwrap_or(false) {
        let strict = keys.flag("auto-create-child-queue.fail-on-exceeding-parent-capacity").unwrap_or(false);
        Creation::Managed { max_queues: max_queues("auto-create-child-queue.max-queues"), strict }
    } else if keys.flag("auto-queue-creation-v2.enabled").unwrap_or(false) {
        let levels = keys.integer(DEPTH).or(keys.source.global().integer(DEPTH)).unwrap_or(2).clamp(0, 32) as u8;
        Creation::Flexible { max_queues: max_queues("auto-queue-creation-v2.max-queues"), levels }
    } else {
        Creation::Never
    }
}

fn read_stopped(keys: &Scope, parent: Option<&QueueConfig>) -> bool {
    let stopped_parent = parent.filter(|parent| parent.stopped);
    let stopped = keys.parse("state", |text| match (text.to_ascii_uppercase().as_str(), stopped_parent) {
        ("STOPPED", _) => Ok(true),
        ("RUNNING", None) => Ok(false),
        ("RUNNING", Some(parent)) => Err(format!("a queue cannot be RUNNING under {}, which is STOPPED", parent.path)),
        _ => Err(format!("{text:?} is neither RUNNING nor STOPPED")),
    });
    stopped.unwrap_or(stopped_parent.is_some())
}

fn read_order(keys: &Scope, path: &str, parent: Option<&QueueConfig>, leaf: bool) -> Order {
    let given = keys.text("ordering-policy");
    let name = match given.map(|name| name.rsplit('.').next().unwrap_or(name)) {
        None if leaf => "fifo",
        None => return parent.map_or(Order::for_parents(), |it| it.order.clone()),
        Some("FifoOrderingPolicy" | "fifo-with-partitions" | "fifo-for-pending-apps") => "fifo",
        Some("FairOrderingPolicy") => "fair",
        Some(name) => name,
    };
    let setting = |rest: &str| {
        let own = rest.strip_prefix(name)?.strip_prefix('.')?;
        Some((own.to_owned(), keys.raw(&format!("ordering-policy.{rest}"))?.to_owned()))
    };
    let settings = keys.properties_under("ordering-policy.").into_iter().filter_map(setting).collect();
    let order = Order { name: name.into(), settings };
    let problem = match (name, leaf) {
        ("fifo" | "fair", false) => Some(format!("{name} ranks applications, but {path} is a parent")),
        ("utilization" | "priority-utilization", true) => Some(format!("{name} ranks queues, but {path} is a leaf")),
        _ => given.and_then(|_| order.open(path).err()),
    };
    if let Some(problem) = problem {
        keys.refuse("ordering-policy", problem);
    }
    order
}

fn read_max_allocation(config: &Config, keys: &Scope, parent: Option<&QueueConfig>) -> Resources {
    let types = &config.types;
    let cluster = Resources::from(&*types.iter().map(|kind| kind.maximum).collect::<Vec<_>>());
    let mut maximum = parent.map_or(cluster, |parent| parent.max_allocation);
    let mut set = |property, kind: usize, amount: i64| {
        maximum[kind] = amount;
        if amount > cluster[kind] {
            let (name, most) = (&types[kind].name, cluster[kind]);
            keys.refuse(property, format!("{amount} is above the cluster's maximum allocation of {most} for {name}"));
        }
    };
    let vector = keys.parse("maximum-allocation", |text| {
        let amount = |(name, value)| {
            let kind = kind_of(name, types).ok_or_else(|| format!("no resource is named {name:?}"))?;
            Ok((kind, quantity(value, &types[kind].unit)? as i64))
        };
        pairs(text.trim_matches(['[', ']']))?.into_iter().map(amount).collect::<Result<Vec<_>, String>>()
    });
    if let Some(vector) = vector {
        vector.into_iter().for_each(|(kind, amount)| set("maximum-allocation", kind, amount));
    } else {
        for (kind, property) in ["maximum-allocation-mb", "maximum-allocation-vcores"].into_iter().enumerate() {
            if let Some(amount) = keys.integer(property).filter(|&amount| amount >= 0) {
                set(property, kind, amount);
            }
        }
    }
    maximum
}

/// `minimum` is a leaf's `user_minimum`: no weight may raise that above the whole queue.
fn read_user_weights(keys: &Scope, parent: Option<&QueueConfig>, minimum: Option<f64>) -> BTreeMap<String, f64> {
    let mut weights = parent.map(|parent| parent.user_weights.clone()).unwrap_or_default();
    let property = |user: &str| format!("user-settings.{user}.weight");
    for user in keys.properties_under("user-settings.").into_iter().filter_map(|rest| rest.strip_suffix(".weight")) {
        weights.extend(keys.number(&property(user)).map(|weight| (user.to_owned(), weight)));
    }
    if let Some(most) = minimum.map(|minimum| 1.0 / minimum.min(1.0)) {
        for (user, weight) in weights.iter().filter(|(_, weight)| !(0.0..=most + 1e-6).contains(*weight)) {
            let cause =
                format!("{user}'s weight of {weight} is not from 0 to {most} (100 / minimum-user-limit-percent)");
            keys.refuse(&property(user), cause);
        }
    }
    weights
}

/// A negative lifetime is inherited, and 0 is none.
fn read_lifetimes(keys: &Scope, parent: Option<&QueueConfig>) -> (Option<u64>, Option<u64>) {
    let own = |property| keys.integer(property).and_then(|seconds| u64::try_from(seconds).ok());
    let maximum = own("maximum-application-lifetime").or(parent.and_then(|parent| parent.max_lifetime_s));
    let maximum = maximum.filter(|&seconds| seconds > 0);
    let default = own("default-application-lifetime");
    if let (Some(default), Some(maximum)) = (default, maximum)
        && default > maximum
    {
        keys.refuse("default-application-lifetime", format!("{default} s is above the maximum of {maximum} s"));
    }
    (maximum, default.or(parent.and_then(|parent| parent.default_lifetime_s)).filter(|&seconds| seconds > 0))
}
