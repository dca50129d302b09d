//! The nodes, applications and usage that a test describes, and what each kind of plugin is shown of them.

use std::collections::BTreeMap;

use heddle_core::{Amounts, AppFacts, Candidate, NodeFacts, PartitionKey, Resources, Time, expected_run_tag};
use heddle_runtime::agent::{Command, ContainerSpec, Moment};
use heddle_runtime::trial::{AppStanding, Key, NodeStanding, OrderTrial, facts, fits, reviews, victims};
use serde::Deserialize;

pub const GPU: &str = "yarn.io/gpu";
const DEFAULT_QUEUE: &str = "root.default";

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Node {
    pub name: String,
    pub rack: String,
    pub partition: String,
    pub attributes: BTreeMap<String, String>,
    pub memory_mb: i64,
    pub vcores: i64,
    pub resources: BTreeMap<String, i64>,
    /// Those that are free.
    pub devices: Vec<Device>,
    pub used_memory_mb: i64,
    pub used_vcores: i64,
    pub load_memory_mb: u64,
    pub load_cores: f32,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Device {
    pub id: String,
    pub resource: Option<String>,
    #[serde(default)]
    pub attributes: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct App {
    pub name: String,
    pub user: String,
    /// Without them, one that has the user's name.
    pub groups: Option<Vec<String>>,
    pub queue: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub tags: Vec<String>,
    pub priority: i32,
    pub lifetime_s: Option<u64>,
    /// How many containers it asks for, each of this size.
    pub count: u32,
    pub memory_mb: i64,
    pub vcores: i64,
    pub resources: BTreeMap<String, i64>,
    pub expected_run_ms: u64,
    pub allocation_tags: Vec<String>,
    pub master: bool,
    pub gang: bool,
    /// An admission plugin reviews its ask, and not its submission.
    pub ask: bool,
    pub used_memory_mb: i64,
    /// Where its container runs, and for how long it has.
    pub host: String,
    pub running_s: u64,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Usage {
    pub app: Holdings,
    pub user: Holdings,
    pub queue: Holdings,
    pub cluster: Holdings,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Holdings {
    pub applications: u32,
    pub containers: u32,
    pub memory_mb: i64,
    pub vcores: i64,
    pub resources: BTreeMap<String, i64>,
}

impl Default for Node {
    fn default() -> Self {
        Node {
            name: "node".into(),
            rack: "/default-rack".into(),
            partition: String::new(),
            attributes: BTreeMap::new(),
            memory_mb: 8192,
            vcores: 8,
            resources: BTreeMap::new(),
            devices: Vec::new(),
            used_memory_mb: 0,
            used_vcores: 0,
            load_memory_mb: 0,
            load_cores: 0.0,
        }
    }
}

impl Default for App {
    fn default() -> Self {
        App {
            name: "app".into(),
            user: "alice".into(),
            groups: None,
            queue: String::new(),
            kind: "YARN".into(),
            tags: Vec::new(),
            priority: 0,
            lifetime_s: None,
            count: 1,
            memory_mb: 1024,
            vcores: 1,
            resources: BTreeMap::new(),
            expected_run_ms: 0,
            allocation_tags: Vec::new(),
            master: false,
            gang: false,
            ask: false,
            used_memory_mb: 0,
            host: "node".into(),
            running_s: 0,
        }
    }
}

fn size(memory_mb: i64, vcores: i64, others: &BTreeMap<String, i64>) -> facts::Size {
    let others = others.iter().filter(|(_, value)| **value != 0);
    let others = others.map(|(name, &value)| facts::Amount { name: name.clone(), value }).collect();
    facts::Size { memory_mb, vcores, others }
}

fn properties(map: &BTreeMap<String, String>) -> Vec<facts::Property> {
    map.iter().map(|(name, value)| facts::Property { name: name.clone(), value: value.clone() }).collect()
}

impl Device {
    fn resource(&self) -> &str {
        self.resource.as_deref().unwrap_or(GPU)
    }
}

impl Node {
    pub fn amounts(&self) -> Amounts {
        Amounts { others: self.resources.clone(), ..Amounts::new(self.memory_mb, self.vcores) }
    }

    pub fn rank(&self, now: Time, order: &mut OrderTrial) -> Result<Key, String> {
        let &Node { memory_mb, vcores, load_memory_mb, load_cores, .. } = self;
        let facts = NodeFacts {
            host: self.name.as_str().into(),
            rack: self.rack.as_str().into(),
            size: Resources::new(memory_mb, vcores),
            partition: PartitionKey::DEFAULT,
            open: true,
            attributes: self.attributes.clone(),
        };
        let (free_memory_mb, free_vcores) = self.free();
        order.rank_node(
            facts,
            NodeStanding { now, memory_mb, free_memory_mb, vcores, free_vcores, load_memory_mb, load_cores },
        )
    }

    /// It has as much of a resource free as it lists devices for, and at least that much in all.
    pub fn for_fit(&self) -> fits::Node {
        let mut free_devices = BTreeMap::<String, i64>::new();
        for device in &self.devices {
            *free_devices.entry(device.resource().into()).or_default() += 1;
        }
        let (mut all, mut free) = (self.resources.clone(), self.resources.clone());
        for (resource, count) in free_devices {
            all.entry(resource.clone()).and_modify(|all| *all = count.max(*all)).or_insert(count);
            free.insert(resource, count);
        }
        let device = |device: &Device| fits::Device {
            resource_name: device.resource().into(),
            id: device.id.clone(),
            attributes: properties(&device.attributes),
        };
        let (free_memory_mb, free_vcores) = self.free();
        fits::Node {
            host: self.name.clone(),
            rack: self.rack.clone(),
            partition: self.partition.clone(),
            attributes: properties(&self.attributes),
            size: size(self.memory_mb, self.vcores, &all),
            free: size(free_memory_mb, free_vcores, &free),
            load_memory_mb: self.load_memory_mb,
            load_cores: self.load_cores,
            free_devices: self.devices.iter().map(device).collect(),
        }
    }

    /// Memory and vcores.
    fn free(&self) -> (i64, i64) {
        (self.memory_mb.saturating_sub(self.used_memory_mb), self.vcores.saturating_sub(self.used_vcores))
    }
}

impl App {
    pub fn amounts(&self) -> Amounts {
        Amounts { others: self.resources.clone(), ..Amounts::new(self.memory_mb, self.vcores) }
    }

    pub fn candidate(&self) -> Candidate {
        let App { name, user, groups, queue, kind, tags, priority, lifetime_s, .. } = self.clone();
        let groups = groups.unwrap_or_else(|| vec![user.clone()]);
        Candidate { user, groups, name, kind, tags, queue, priority: Some(priority), lifetime_s }
    }

    pub fn rank(&self, now: Time, sequence: u64, order: &mut OrderTrial) -> Result<Key, String> {
        let facts::Application { user, groups, queue, name, kind, mut tags, priority } = self.application();
        if self.expected_run_ms > 0 {
            tags.push(expected_run_tag(self.expected_run_ms));
        }
        let facts = AppFacts {
            sequence,
            queue,
            user,
            groups,
            name,
            kind,
            tags,
            priority,
            submitted: now,
            master_size: Resources::new(1024, 1),
            master_partition: PartitionKey::DEFAULT,
            unmanaged: true,
            active: true,
        };
        let standing = AppStanding {
            now,
            priority,
            sequence,
            submitted: now,
            used_memory_mb: self.used_memory_mb,
            pending_memory_mb: self.memory_mb.saturating_mul(self.count.into()),
            dominant_share: self.used_memory_mb as f64 / f64::from(1 << 20),
        };
        order.rank_app(facts, standing)
    }

    pub fn for_fit(&self) -> fits::Ask {
        fits::Ask {
            app: self.application(),
            size: self.size(),
            master: self.master,
            expected_run_ms: self.expected_run_ms,
            allocation_tags: self.allocation_tags.clone(),
        }
    }

    pub fn for_victim(&self, now: Time) -> victims::Candidate {
        victims::Candidate {
            app: self.application(),
            host: self.host.clone(),
            size: self.size(),
            priority: 0,
            master: self.master,
            allocated: now.saturating_sub(self.running_s.saturating_mul(1000)),
            expected_run_ms: self.expected_run_ms,
        }
    }

    pub fn job_for_review(&self) -> reviews::Job {
        let &App { lifetime_s, expected_run_ms, .. } = self;
        reviews::Job { app: self.application(), master_size: Some(self.size()), lifetime_s, expected_run_ms }
    }

    pub fn ask_for_review(&self) -> reviews::Ask {
        let &App { count, expected_run_ms, .. } = self;
        reviews::Ask { app: self.application(), count, size: self.size(), expected_run_ms }
    }

    pub fn container(&self, command: Command, env: Vec<(String, String)>) -> ContainerSpec {
        ContainerSpec {
            id: "container_1700000000000_0001_01_000001".into(),
            user: self.user.clone(),
            memory_mb: self.memory_mb.try_into().unwrap_or_default(),
            vcores: self.vcores.try_into().unwrap_or_default(),
            command,
            env,
            work_dir: "/work".into(),
            log_dir: "/logs".into(),
            executor: String::new(),
        }
    }

    pub fn moment(&self, now_ms: Time) -> Moment {
        let others = self.resources.clone().into_iter().collect();
        Moment { now_ms, master: self.master, others, ..Moment::default() }
    }

    fn application(&self) -> facts::Application {
        let Candidate { user, groups, name, kind, tags, queue, .. } = self.candidate();
        let queue = if queue.is_empty() { DEFAULT_QUEUE.into() } else { queue };
        facts::Application { user, groups, queue, name, kind, tags, priority: self.priority }
    }

    fn size(&self) -> facts::Size {
        size(self.memory_mb, self.vcores, &self.resources)
    }
}

impl Usage {
    pub fn for_review(&self) -> reviews::Usage {
        let holdings = |it: &Holdings| reviews::Holdings {
            applications: it.applications,
            containers: it.containers,
            used: size(it.memory_mb, it.vcores, &it.resources),
        };
        let (app, user, queue) = (holdings(&self.app), holdings(&self.user), holdings(&self.queue));
        reviews::Usage { app, user, queue, cluster: holdings(&self.cluster).used }
    }
}
