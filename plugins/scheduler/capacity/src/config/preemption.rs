//! Reads the settings of YARN's `ProportionalCapacityPreemptionPolicy`.

use super::source::Source;

macro_rules! keys {
    ($($name:ident = $property:literal,)*) => {
        $(const $name: &str = concat!("yarn.resourcemanager.monitor.capacity.preemption.", $property);)*
        pub const KEYS: &[&str] = &[ENABLE, POLICIES, $($name),*];
    };
}

const ENABLE: &str = "yarn.resourcemanager.scheduler.monitor.enable";
const POLICIES: &str = "yarn.resourcemanager.scheduler.monitor.policies";

keys! {
    OBSERVE_ONLY = "observe_only",
    INTERVAL = "monitoring_interval",
    WAIT = "max_wait_before_kill",
    PER_ROUND = "total_preemption_per_round",
    DEAD_ZONE = "max_ignored_over_capacity",
    NATURAL_TERMINATION = "natural_termination_factor",
    BALANCE = "preemption-to-balance-queue-after-satisfied.enabled",
    BALANCE_WAIT = "preemption-to-balance-queue-after-satisfied.max-wait-before-kill",
    WITHIN = "intra-queue-preemption.enabled",
    WITHIN_THRESHOLD = "intra-queue-preemption.minimum-threshold",
    WITHIN_LIMIT = "intra-queue-preemption.max-allowable-limit",
    WITHIN_ORDER = "intra-queue-preemption.preemption-order-policy",
}

/// A round looks at every queue, so rounds cannot follow each other without a pause.
const MIN_INTERVAL_MS: u64 = 50;

#[derive(Clone, Copy)]
pub struct PreemptionConfig {
    pub observe_only: bool,
    pub interval_ms: u64,
    pub wait_ms: u64,
    /// The most of a partition that may be under notice.
    pub per_round: f64,
    /// How far above its guarantee a queue may be, as a fraction of it, and be left alone.
    pub dead_zone: f64,
    /// The part of what is owed that is taken at once. The rest is expected to end by itself.
    pub natural_termination: f64,
    /// The wait before a kill on behalf of a queue that already has its guarantee, if that is done at all.
    pub balance_wait_ms: Option<u64>,
    pub within_queues: Option<WithinQueues>,
}

#[derive(Clone, Copy)]
pub struct WithinQueues {
    /// A queue that uses less of its guarantee is left alone.
    pub threshold: f64,
    /// The most of a queue's guarantee that may be under notice.
    pub limit: f64,
    /// Whether a higher priority may push a user below the user limit.
    pub priority_first: bool,
}

impl PreemptionConfig {
    /// Gives nothing if preemption is off.
    pub fn read(source: &Source) -> Option<Self> {
        let keys = source.global();
        let proportional = |class: &&str| class.ends_with("ProportionalCapacityPreemptionPolicy");
        if !keys.flag(ENABLE)? || keys.list(POLICIES).is_some_and(|classes| !classes.iter().any(proportional)) {
            return None;
        }
        let fraction = |key, default| keys.number(key).unwrap_or(default).max(0.0);
        let milliseconds = |key, default| keys.integer(key).unwrap_or(default).max(0) as u64;
        let order = |text: &str| match text.to_ascii_lowercase().as_str() {
            "priority_first" => Ok(true),
            "userlimit_first" => Ok(false),
            _ => Err(format!("{text:?} is neither userlimit_first nor priority_first")),
        };
        Some(PreemptionConfig {
            observe_only: keys.flag(OBSERVE_ONLY).unwrap_or(false),
            interval_ms: milliseconds(INTERVAL, 3000).max(MIN_INTERVAL_MS),
            wait_ms: milliseconds(WAIT, 15_000),
            per_round: fraction(PER_ROUND, 0.1),
            dead_zone: fraction(DEAD_ZONE, 0.1),
            natural_termination: fraction(NATURAL_TERMINATION, 0.2),
            balance_wait_ms: keys.flag(BALANCE).unwrap_or(false).then(|| milliseconds(BALANCE_WAIT, 300_000)),
            within_queues: keys.flag(WITHIN).unwrap_or(false).then(|| WithinQueues {
                threshold: fraction(WITHIN_THRESHOLD, 0.5),
                limit: fraction(WITHIN_LIMIT, 0.2),
                priority_first: keys.parse(WITHIN_ORDER, order).unwrap_or(false),
            }),
        })
    }
}
