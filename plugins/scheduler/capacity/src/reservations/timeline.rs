//! An amount of room that changes in steps over time.

use std::cell::Cell;
use std::collections::BTreeMap;

use heddle_plugin_sdk::Time;
use heddle_plugin_sdk::scheduler::Resources;

/// Keeps one decision well within a call's deadline.
const MAX_STEPS: u32 = 400_000;

/// Counts the steps that a decision has taken.
#[derive(Default)]
pub struct Effort(Cell<u32>);

impl Effort {
    pub fn spend(&self, steps: usize) -> Result<(), String> {
        self.0.set(self.0.get().saturating_add(steps as u32));
        match self.0.get() {
            ..=MAX_STEPS => Ok(()),
            _ => {
                Err("the plan has too many slots to search in that time; bring the deadline nearer to the arrival"
                    .into())
            }
        }
    }
}

/// Each amount holds from its time until the next. The first is at time 0, and the last holds for ever.
#[derive(Clone)]
pub struct Timeline(BTreeMap<Time, Resources>);

impl Timeline {
    pub fn level(amount: Resources) -> Timeline {
        Timeline(BTreeMap::from([(0, amount)]))
    }

    /// The sum of amounts that each hold from a start to an end.
    pub fn sum(spans: impl Iterator<Item = (Time, Time, Resources)>, effort: &Effort) -> Result<Timeline, String> {
        let mut steps = Timeline::level(Resources::ZERO).0;
        for (start, end, amount) in spans {
            effort.spend(4)?;
            *steps.entry(start).or_default() += amount;
            *steps.entry(end).or_default() -= amount;
        }
        let mut sum = Resources::ZERO;
        for step in steps.values_mut() {
            sum += *step;
            *step = sum;
        }
        Ok(Timeline(steps))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// The start, end and amount of each step that ends after `from`.
    pub fn steps(&self, from: Time) -> impl Iterator<Item = (Time, Time, Resources)> + use<'_> {
        let first = self.0.range(..=from).next_back().map_or(0, |(&start, _)| start);
        let ends = self.0.range(first..).skip(1).map(|(&end, _)| end).chain([Time::MAX]);
        self.0.range(first..).zip(ends).map(|((&start, &amount), end)| (start, end, amount))
    }

    pub fn change(
        &mut self,
        (start, end): (Time, Time),
        effort: &Effort,
        change: impl Fn(Resources) -> Resources,
    ) -> Result<(), String> {
        for time in [start, end] {
            let amount = self.steps(time).next().map_or(Resources::ZERO, |(_, _, amount)| amount);
            self.0.insert(time, amount);
        }
        effort.spend(2 + self.0.range_mut(start..end).map(|(_, amount)| *amount = change(*amount)).count())
    }
}
