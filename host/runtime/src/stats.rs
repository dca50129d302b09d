//! What one version of a plugin has cost, and the figures that it reports itself.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

const MAX_METRICS: usize = 64;
const MAX_METRIC_NAME_BYTES: usize = 64;

/// Over all instances of a version, since the daemon loaded it. Starting an instance is not a call.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stats {
    pub calls: u64,
    pub busy: Duration,
    pub longest_call: Duration,
    /// In all calls, and in the costliest. Only a deterministic runtime counts them, and its times follow from them.
    pub instructions: u64,
    pub most_instructions: u64,
    /// The most that any instance has had.
    pub memory_bytes: u64,
    pub refused_proposals: u64,
    /// The plugin's own.
    pub metrics: BTreeMap<String, f64>,
}

#[derive(Default)]
pub(crate) struct Counters {
    calls: AtomicU64,
    busy_ns: AtomicU64,
    longest_ns: AtomicU64,
    instructions: AtomicU64,
    most_instructions: AtomicU64,
    pub memory_bytes: AtomicU64,
    pub refused_proposals: AtomicU64,
    metrics: Mutex<BTreeMap<String, f64>>,
}

impl Counters {
    pub fn count_call(&self, took: Duration) {
        let took_ns = took.as_nanos() as u64;
        self.calls.fetch_add(1, Relaxed);
        self.busy_ns.fetch_add(took_ns, Relaxed);
        if took_ns > self.longest_ns.load(Relaxed) {
            self.longest_ns.fetch_max(took_ns, Relaxed);
        }
    }

    pub fn count_instructions(&self, count: u64) {
        self.instructions.fetch_add(count, Relaxed);
        self.most_instructions.fetch_max(count, Relaxed);
    }

    /// Names that Prometheus would not take, names past the limit, and values that are not finite are dropped.
    pub fn update_metric(&self, name: String, update: impl FnOnce(f64) -> f64) {
        let mut metrics = self.metrics.lock().unwrap_or_else(PoisonError::into_inner);
        let is_plain = (1..=MAX_METRIC_NAME_BYTES).contains(&name.len())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let old = metrics.get(&name).copied();
        let new = update(old.unwrap_or(0.0));
        if is_plain && new.is_finite() && (old.is_some() || metrics.len() < MAX_METRICS) {
            metrics.insert(name, new);
        }
    }

    pub fn read(&self) -> Stats {
        Stats {
            calls: self.calls.load(Relaxed),
            busy: Duration::from_nanos(self.busy_ns.load(Relaxed)),
            longest_call: Duration::from_nanos(self.longest_ns.load(Relaxed)),
            instructions: self.instructions.load(Relaxed),
            most_instructions: self.most_instructions.load(Relaxed),
            memory_bytes: self.memory_bytes.load(Relaxed),
            refused_proposals: self.refused_proposals.load(Relaxed),
            metrics: self.metrics.lock().unwrap_or_else(PoisonError::into_inner).clone(),
        }
    }
}
