//! The core's settings, from YARN's keys.

use heddle_config::{Config, Error};
use heddle_core::machine::{Named, NodeState};
use heddle_core::{APPLICATION_FAIL_FAST_KEY, LabelSource, MAX_UNHEALTHY_PERCENT_KEY, Settings};

use crate::access::access;
use crate::resources::resource_types;

/// Reads numbers whose defaults are the core's own.
struct Reader<'a>(&'a Config);

impl Reader<'_> {
    fn at_least<N: TryFrom<i64> + TryInto<i64> + Copy>(&self, least: i64, key: &str, default: N) -> Result<N, Error> {
        let number = self.0.integer(key, default.try_into().unwrap_or(i64::MAX), least..=i64::MAX)?;
        N::try_from(number).map_err(|_| self.0.error(key, format!("{number} is too large")))
    }

    fn positive<N: TryFrom<i64> + TryInto<i64> + Copy>(&self, key: &str, default: N) -> Result<N, Error> {
        self.at_least(1, key, default)
    }
}

pub fn settings(config: &Config) -> Result<Settings, Error> {
    let (read, default) = (Reader(config), Settings::default());
    let rm = |name: &str| format!("yarn.resourcemanager.{name}");
    let default_attempts = read.positive(&rm("am.max-attempts"), default.default_attempts)?;
    let avoids_nodes = config.flag(&rm("am-scheduling.node-blacklisting-enabled"), true)?;
    let avoid_key = rm("am-scheduling.node-blacklisting-disable-threshold");
    let avoid_fraction = config.number(&avoid_key, default.master_blacklist_fraction, 0.0..=1.0)?;
    let queues_on_nodes = config.flag(&rm("opportunistic-container-allocation.enabled"), false)?;
    let queuing_limit = read.at_least(0, &rm("nm-container-queuing.max-queue-length"), 15)?;
    let label_source = label_source(config)?;
    let master_partition = config.text("yarn.node-labels.am.default-node-label-expression");
    let (heartbeat_ms, node_expiry_ms) = node_intervals(config, &default)?;
    let Settings { acls, admin_acl, filters_lists, .. } = access(config)?;
    Ok(Settings {
        resources: resource_types(config)?,
        heartbeat_ms,
        node_expiry_ms,
        recovery_wait_ms: read.at_least(
            0,
            &rm("work-preserving-recovery.scheduling-wait-ms"),
            default.recovery_wait_ms,
        )?,
        min_agent_version: min_version(config, &rm("nodemanager.minimum.version"))?,
        queuing_limit: if queues_on_nodes { queuing_limit } else { 0 },
        drain_timeout_s: read.at_least(
            i64::MIN,
            &rm("nodemanager-graceful-decommission-timeout-secs"),
            default.drain_timeout_s,
        )?,
        untracked_timeout_ms: read.at_least(
            0,
            &rm("node-removal-untracked.timeout-ms"),
            default.untracked_timeout_ms,
        )?,
        untracked_without_include: config.flag(&rm("enable-node-untracked-without-include-path"), false)?,
        untracked_states: node_states(config, &rm("node-removal-untracked.node-selective-states-to-remove"))?,
        max_unhealthy_percent: config.integer(
            MAX_UNHEALTHY_PERCENT_KEY,
            default.max_unhealthy_percent.into(),
            0..=100,
        )? as u32,
        unlimited_checks: unlimited_checks(config, &default.unlimited_checks),
        label_source,
        master_partition: master_partition.filter(|_| label_source != LabelSource::Nobody).map(Into::into),
        master_expiry_ms: duration_ms(config, "yarn.am.liveness-monitor.expiry-interval-ms", default.master_expiry_ms)?,
        container_expiry_ms: read
            .positive(&rm("rm.container-allocation.expiry-interval-ms"), default.container_expiry_ms)?,
        default_attempts,
        max_attempts: read.positive(&rm("am.global.max-attempts"), default_attempts)?,
        master_blacklist_fraction: if avoids_nodes { avoid_fraction } else { 0.0 },
        application_fail_fast: config.flag(APPLICATION_FAIL_FAST_KEY, default.application_fail_fast)?,
        max_finished_apps: read.at_least(0, &rm("max-completed-applications"), default.max_finished_apps)?,
        max_priority: read.at_least(0, "yarn.cluster.max-application-priority", default.max_priority)?,
        max_tags: read.at_least(0, &rm("application.max-tags"), default.max_tags)?,
        max_tag_bytes: read.positive(&rm("application.max-tag.length"), default.max_tag_bytes)?,
        max_diagnostics_bytes: read
            .positive("yarn.app.attempt.diagnostics.limit.kc", default.max_diagnostics_bytes / 1024)?
            .saturating_mul(1024),
        acls,
        admin_acl,
        daemon_users: Vec::new(),
        filters_lists,
        min_preemption_notice_ms: read.at_least(
            0,
            "heddle.preemption.min-notice-ms",
            default.min_preemption_notice_ms,
        )?,
        max_preemptions_per_s: read.positive("heddle.preemption.max-per-second", default.max_preemptions_per_s)?,
        max_verdicts: read.positive("heddle.fit.max-verdicts", default.max_verdicts)?,
        usage_interval_ms: read.at_least(100, "heddle.past-usage.interval-ms", default.usage_interval_ms)?,
        usage_half_life_ms: duration_ms(config, "heddle.past-usage.half-life-ms", default.usage_half_life_ms)?,
    })
}

/// The time between heartbeats, and the silence after which a node is lost.
fn node_intervals(config: &Config, default: &Settings) -> Result<(u32, u64), Error> {
    let heartbeat_key = "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms";
    let expiry_key = "yarn.nm.liveness-monitor.expiry-interval-ms";
    let heartbeat_ms = Reader(config).positive(heartbeat_key, default.heartbeat_ms)?;
    let expiry_ms = Reader(config).positive(expiry_key, default.node_expiry_ms)?;
    if expiry_ms < heartbeat_ms.into() {
        let cause = format!("every node would be lost, as {expiry_ms} is below {heartbeat_key}, {heartbeat_ms}");
        return Err(config.error(expiry_key, cause));
    }
    Ok((heartbeat_ms, expiry_ms))
}

/// `none` stands for the empty list, since an empty value is no value.
fn unlimited_checks(config: &Config, default: &[String]) -> Vec<String> {
    match config.list("heddle.health.unlimited-checks") {
        names if names.is_empty() => default.to_vec(),
        names => names.into_iter().filter(|name| name != "none").collect(),
    }
}

/// Milliseconds, or a time with a unit, such as `15m`, which YARN takes for this key.
fn duration_ms(config: &Config, key: &str, default: u64) -> Result<u64, Error> {
    match config.text(key).and_then(|text| humantime::parse_duration(text).ok()) {
        Some(duration) if duration.as_millis() > 0 => Ok(duration.as_millis().try_into().unwrap_or(u64::MAX)),
        _ => Reader(config).positive(key, default),
    }
}

/// The numbers of the oldest version that another daemon may have.
pub fn min_version(config: &Config, key: &str) -> Result<Vec<u32>, Error> {
    match config.text(key) {
        None | Some("NONE") => Ok(Vec::new()),
        Some("EqualToRM") => Ok(Settings::version_numbers(env!("CARGO_PKG_VERSION"))),
        Some(version) if version.starts_with(|c: char| c.is_ascii_digit()) => Ok(Settings::version_numbers(version)),
        Some(other) => Err(config.error(key, format!("expected NONE, EqualToRM or a version, not {other:?}"))),
    }
}

fn node_states(config: &Config, key: &str) -> Result<Vec<NodeState>, Error> {
    let find = |name: String| {
        let state = NodeState::ALL.iter().find(|state| state.to_string().eq_ignore_ascii_case(&name));
        state.copied().ok_or_else(|| config.error(key, format!("{name:?} is no state of a node, such as LOST")))
    };
    config.list(key).into_iter().map(find).collect()
}

fn label_source(config: &Config) -> Result<LabelSource, Error> {
    let key = "yarn.node-labels.configuration-type";
    let source = match config.text(key).map(str::to_ascii_lowercase).as_deref() {
        None | Some("centralized") => LabelSource::Admins,
        Some("distributed") => LabelSource::Agents,
        Some("delegated-centralized") => LabelSource::Mapping,
        Some(other) => {
            let cause = format!("expected centralized, delegated-centralized or distributed, not {other:?}");
            return Err(config.error(key, cause));
        }
    };
    Ok(if config.flag("yarn.node-labels.enabled", false)? { source } else { LabelSource::Nobody })
}
