//! Owns the last day's utilization, and its chart. It is kept in memory, and starts anew when a manager becomes active.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use askama::Template;
use askama::filters::HtmlSafe;
use heddle_manager::Handle;
use tokio::time::MissedTickBehavior;

use super::show::{self, Percent};

const INTERVAL_MS: u64 = 2000;
const MAX_SAMPLES: usize = 86_400_000 / INTERVAL_MS as usize;
const MAX_POINTS: usize = 300;

/// The axis takes the shortest of these that shows all that there is, so that its quarters are round.
const WINDOWS_S: [u64; 11] = [60, 120, 240, 480, 1200, 3600, 7200, 14_400, 21_600, 43_200, 86_400];

#[derive(Clone, Copy)]
struct Sample {
    memory: Percent,
    vcores: Percent,
    waiting: f64,
}

/// The newest first.
#[derive(Clone, Default)]
pub struct Trend(Arc<Mutex<VecDeque<Sample>>>);

#[derive(Template)]
#[template(path = "chart.html")]
pub struct Chart {
    memory: Line,
    vcores: Line,
    waiting: Line,
    most_waiting: String,
    ticks: Vec<String>,
}

/// In a box of 100 by 100.
struct Line {
    points: String,
    left: Percent,
}

impl HtmlSafe for Chart {}

impl Trend {
    /// Never returns.
    pub async fn follow(self, manager: Handle) {
        let mut ticks = tokio::time::interval(Duration::from_millis(INTERVAL_MS));
        // A sample's place is its time, so those that were missed are made up for.
        ticks.set_missed_tick_behavior(MissedTickBehavior::Burst);
        loop {
            ticks.tick().await;
            let Ok(totals) = manager.current_totals().await else {
                self.samples().clear();
                continue;
            };
            let (taken, total, mut samples) = (totals.allocated, totals.total, self.samples());
            samples.push_front(Sample {
                memory: Percent::of(taken.memory_mb() as f64, total.memory_mb() as f64),
                vcores: Percent::of(taken.vcores() as f64, total.vcores() as f64),
                waiting: totals.pending_containers as f64,
            });
            samples.truncate(MAX_SAMPLES);
        }
    }

    pub fn chart(&self, period_s: u64) -> Chart {
        let slots = |seconds: u64| (seconds * 1000 / INTERVAL_MS) as usize;
        let samples = Vec::from_iter(self.samples().iter().take(slots(period_s)).copied());
        let window_s = WINDOWS_S.into_iter().find(|&window| slots(window) >= samples.len()).unwrap_or(period_s);
        let (slots, per_point) = (slots(window_s), slots(window_s).div_ceil(MAX_POINTS));
        let means = |value: fn(&Sample) -> f64| {
            Vec::from_iter(samples.chunks(per_point).map(|run| run.iter().map(value).sum::<f64>() / run.len() as f64))
        };
        let line = |values: Vec<f64>, top: f64| {
            let x =
                |index: usize| Percent(100.0 - Percent::of((index * per_point) as f64, (slots - per_point) as f64).0);
            let point = |(index, value): (usize, &f64)| format!("{},{} ", x(index), Percent::of(top - value, top));
            Line { points: values.iter().enumerate().map(point).collect(), left: x(values.len().saturating_sub(1)) }
        };
        let waiting = means(|it| it.waiting);
        let most_waiting = waiting.iter().copied().fold(1.0, f64::max).ceil();
        let ticks = (1..=4).rev().map(|quarter| format!("{} ago", show::span(window_s * 250 * quarter)));
        Chart {
            memory: line(means(|it| it.memory.0), 100.0),
            vcores: line(means(|it| it.vcores.0), 100.0),
            waiting: line(waiting, most_waiting),
            most_waiting: show::count(most_waiting as u64),
            ticks: ticks.chain(["now".into()]).collect(),
        }
    }

    fn samples(&self) -> MutexGuard<'_, VecDeque<Sample>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
