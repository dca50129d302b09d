//! What an operator can set about the core. YARN's defaults are kept, but for `application_fail_fast`.

use crate::ResourceTypes;
use crate::machine::NodeState;

/// Sets [`Settings::application_fail_fast`].
pub const APPLICATION_FAIL_FAST_KEY: &str = "yarn.scheduler.capacity.application.fail-fast";

/// Sets [`Settings::max_unhealthy_percent`].
pub const MAX_UNHEALTHY_PERCENT_KEY: &str = "heddle.health.max-unhealthy-percent";

/// Who says which label a node has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LabelSource {
    /// Labels are turned off.
    Nobody,
    Admins,
    Agents,
    /// A mapping that the manager polls.
    Mapping,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub resources: ResourceTypes,

    pub heartbeat_ms: u32,
    pub node_expiry_ms: u64,
    /// How long scheduling waits for the nodes after a restart.
    pub recovery_wait_ms: u64,
    /// The oldest agent that may register, as the numbers between the dots.
    pub min_agent_version: Vec<u32>,
    pub queuing_limit: u32,
    /// Negative for no limit.
    pub drain_timeout_s: i64,
    /// How long a departed node that no list names stays on record.
    pub untracked_timeout_ms: u64,
    /// Whether that holds without an include list too.
    pub untracked_without_include: bool,
    /// The states in which it holds. Empty for all.
    pub untracked_states: Vec<NodeState>,
    /// The share of the active nodes, rounded up, that any one health check may take out.
    pub max_unhealthy_percent: u32,
    /// The checks that may take out any number.
    pub unlimited_checks: Vec<String>,

    pub label_source: LabelSource,
    /// The partition of AMs that name none.
    pub master_partition: Option<String>,

    pub master_expiry_ms: u64,
    pub container_expiry_ms: u64,
    pub default_attempts: u32,
    pub max_attempts: u32,
    /// The nodes where an application's AM has failed are blacklisted for the next, while those are less than this fraction of all.
    pub master_blacklist_fraction: f64,
    /// Whether a start is refused if the config has no place for a stored application. If not, that is killed.
    pub application_fail_fast: bool,
    pub max_finished_apps: usize,
    pub max_priority: i32,
    pub max_tags: usize,
    pub max_tag_bytes: usize,
    pub max_diagnostics_bytes: usize,

    /// Whether queues' ACLs and applications' owners count. The admin ACL always does.
    pub acls: bool,
    pub admin_acl: String,
    /// The names of the daemon's own user, who is always an admin: its Kerberos principal's, and its account's.
    pub daemon_users: Vec<String>,
    /// Whether lists leave out the applications that the caller may not view.
    pub filters_lists: bool,

    /// What holds whatever a scheduler proposes.
    pub min_preemption_notice_ms: u64,
    pub max_preemptions_per_s: u32,
    /// How many verdicts of `fit` plugins are kept. Each class of asks takes one for each node.
    pub max_verdicts: usize,

    /// How often past usage is brought up to date, and how long it takes to fade to half.
    pub usage_interval_ms: u64,
    pub usage_half_life_ms: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Settings {
            resources: ResourceTypes::default(),
            heartbeat_ms: 1000,
            node_expiry_ms: 600_000,
            recovery_wait_ms: 10_000,
            min_agent_version: Vec::new(),
            queuing_limit: 0,
            drain_timeout_s: 3600,
            untracked_timeout_ms: 60_000,
            untracked_without_include: false,
            untracked_states: Vec::new(),
            max_unhealthy_percent: 25,
            unlimited_checks: vec!["disks".into()],
            label_source: LabelSource::Nobody,
            master_partition: None,
            master_expiry_ms: 600_000,
            container_expiry_ms: 600_000,
            default_attempts: 2,
            max_attempts: 2,
            master_blacklist_fraction: 0.2,
            application_fail_fast: true,
            max_finished_apps: 1000,
            max_priority: 0,
            max_tags: 10,
            max_tag_bytes: 100,
            max_diagnostics_bytes: 64 * 1024,
            acls: false,
            admin_acl: "*".into(),
            daemon_users: Vec::new(),
            filters_lists: false,
            min_preemption_notice_ms: 250,
            max_preemptions_per_s: 1000,
            max_verdicts: 2_000_000,
            usage_interval_ms: 60_000,
            usage_half_life_ms: 7 * 24 * 3_600_000,
        }
    }
}

impl Settings {
    /// The numbers that a version such as `3.5.0-SNAPSHOT` starts with, without the zeros at the end.
    pub fn version_numbers(version: &str) -> Vec<u32> {
        let mut numbers: Vec<u32> = version.split(['.', '-', '+']).map_while(|part| part.parse().ok()).collect();
        while numbers.last() == Some(&0) {
            numbers.pop();
        }
        numbers
    }
}
