//! A workload from a seed: jobs that arrive at random, of which most are small and a few are very large.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use fastrand::Rng;

use super::{Job, Reading, Size, Tasks};

const USERS: u32 = 20;

/// A job's tasks are 2 to the power of 0 to 8, evenly, so that they are about this many on average.
const MEAN_TASKS: f64 = 46.0;
const MEAN_MB: f64 = 2304.0;

#[derive(Clone, Copy)]
pub struct Generator {
    pub seed: u64,
    /// About this many tasks arrive within `span_ms`.
    pub tasks: u64,
    pub span_ms: u64,
    /// They run for as long as it takes to use about this much memory on average.
    pub busy_mb: f64,
}

fn exponential(rng: &mut Rng, mean: f64) -> f64 {
    -mean * (1.0 - rng.f64()).ln()
}

impl Generator {
    pub(super) fn read(self, queues: Vec<String>) -> Reading {
        let (mut rng, position, mut time) = (Rng::with_seed(self.seed), Arc::<AtomicU64>::default(), 0.0);
        let (gap_ms, made) = (self.span_ms as f64 / self.tasks as f64 * MEAN_TASKS, position.clone());
        let mean_run_ms = self.busy_mb / MEAN_MB * self.span_ms as f64 / self.tasks as f64;
        let next = move || {
            let before = Some(made.load(Ordering::Relaxed)).filter(|&made| made < self.tasks)?;
            let count = (2_f64.powf(8.0 * rng.f64()).round() as u64).min(self.tasks - before);
            made.store(before + count, Ordering::Relaxed);
            time += exponential(&mut rng, gap_ms);
            let typical_ms = exponential(&mut rng, mean_run_ms);
            let run_ms = (0..count).map(|_| (typical_ms * (0.5 + rng.f64())) as u64 + 1).collect();
            let size = Size::new([1024, 2048, 2048, 4096][rng.usize(..4)], 1);
            Some(Ok(Job {
                submitted: time as u64,
                user: format!("user{}", rng.u32(..USERS)),
                queue: rng.choice(&queues).cloned().unwrap_or_default(),
                tasks: vec![Tasks { size, run_ms, ..Tasks::default() }],
                ..Job::default()
            }))
        };
        Reading { nodes: Vec::new(), jobs: Box::new(std::iter::from_fn(next)), position, length: self.tasks }
    }
}
