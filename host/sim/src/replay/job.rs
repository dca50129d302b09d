//! One job's AM: which of its tasks are due, and what is left of them. It keeps no clock, and makes no call itself.

use std::collections::HashMap;

use heddle_core::{AskRequest, AttemptId, ContainerId, Grant, Time};

use super::outcome::{Ending, Work};
use crate::workload::{Job, RunTimes, Tasks};

pub struct Running {
    pub job: Job,
    submitted: Time,
    /// Its attempt and when that began, once its AM has registered.
    pub master: Option<(AttemptId, Time)>,
    pub response_id: u32,
    /// For each of the job's kinds of task.
    kinds: Vec<Kind>,
    tasks: HashMap<ContainerId, Task>,
    first_start: Option<Time>,
    ending: Ending,
}

struct Kind {
    unstarted: RunTimes,
    unfinished: u64,
    /// How many the manager takes it to want.
    asked: u64,
}

struct Task {
    kind: usize,
    started: Time,
    run_ms: u64,
    memory_mb: i64,
    vcores: i64,
}

impl Running {
    pub fn new(mut job: Job, now: Time) -> Running {
        job.tasks.sort_by_key(|tasks| tasks.stage);
        let longest =
            |stage: &[Tasks]| stage.iter().map(|tasks| tasks.after_ms + tasks.run_ms.longest()).max().unwrap_or(0);
        let ideal = job.least_ms.max(job.tasks.chunk_by(|a, b| a.stage == b.stage).map(longest).sum());
        let kinds = job.tasks.iter_mut().map(|tasks| std::mem::take(&mut tasks.run_ms));
        let kinds = kinds.map(|times| Kind { unfinished: times.count(), unstarted: times, asked: 0 }).collect();
        let (tasks, ending) = (HashMap::new(), Ending { ideal, ..Ending::default() });
        Running { job, submitted: now, master: None, response_id: 0, kinds, tasks, first_start: None, ending }
    }

    /// Gives the times at which it will have something new to do. What an earlier attempt was running starts again.
    pub fn begin(&mut self, attempt: AttemptId, now: Time) -> impl Iterator<Item = Time> {
        self.lose_all(now);
        self.kinds.iter_mut().for_each(|kind| kind.asked = 0);
        (self.master, self.response_id) = (Some((attempt, now)), 0);
        self.job
            .tasks
            .iter()
            .map(|tasks| tasks.after_ms)
            .chain([self.job.least_ms])
            .filter(|&ms| ms > 0)
            .map(move |ms| now + ms)
    }

    /// Those that have changed. The request id of each is its kind.
    pub fn asks(&mut self, now: Time) -> Vec<AskRequest> {
        let age = self.master.map_or(0, |(_, began)| now - began);
        let stage =
            self.kinds.iter().zip(&self.job.tasks).find(|(kind, _)| kind.unfinished > 0).map(|(_, tasks)| tasks.stage);
        let mut asks = Vec::new();
        for (index, (kind, tasks)) in self.kinds.iter_mut().zip(&self.job.tasks).enumerate() {
            if Some(tasks.stage) == stage && tasks.after_ms <= age && kind.asked != kind.unstarted.count() {
                kind.asked = kind.unstarted.count();
                asks.push(AskRequest {
                    priority: tasks.priority,
                    request_id: index as i64,
                    size: tasks.size.amounts(),
                    count: kind.asked as u32,
                    label: tasks.label.clone(),
                    tags: tasks.allocation_tags.clone(),
                    expected_run_ms: tasks.expected_run_ms,
                    gang_timeout_ms: tasks.gang.then_some(0),
                    ..AskRequest::default()
                });
            }
        }
        asks
    }

    /// Starts a task in a new container, and gives how long it will run.
    pub fn start(&mut self, grant: &Grant, now: Time) -> Option<u64> {
        let index = grant.request_id as usize;
        let kind = self.kinds.get_mut(index)?;
        let run_ms = kind.unstarted.take_next()?;
        kind.asked = kind.asked.saturating_sub(1);
        let (memory_mb, vcores) = (grant.size.memory_mb(), grant.size.vcores());
        self.tasks.insert(grant.id, Task { kind: index, started: now, run_ms, memory_mb, vcores });
        self.first_start.get_or_insert(now);
        Some(run_ms)
    }

    /// Says whether the task was still running.
    pub fn finish(&mut self, id: ContainerId) -> bool {
        let Some(Task { kind, .. }) = self.tasks.remove(&id) else { return false };
        self.kinds[kind].unfinished -= 1;
        self.ending.containers += 1;
        true
    }

    /// The task must run again from its beginning. For one that has finished, it does nothing.
    pub fn lose(&mut self, id: ContainerId, now: Time) {
        if let Some(task) = self.tasks.remove(&id) {
            self.kinds[task.kind].unstarted.put_back(task.run_ms);
            self.ending.preempted += 1;
            self.ending.lost = self.ending.lost.plus(Work::of(now - task.started, task.memory_mb, task.vcores));
        }
    }

    pub fn lose_all(&mut self, now: Time) {
        let mut lost = Vec::from_iter(self.tasks.keys().copied());
        lost.sort_unstable();
        lost.into_iter().for_each(|id| self.lose(id, now));
    }

    /// `None` until it is over.
    pub fn ending(&self, now: Time) -> Option<Ending> {
        let (_, began) = self.master?;
        let is_over = self.kinds.iter().all(|kind| kind.unfinished == 0) && now >= began + self.job.least_ms;
        let (wait, completion) = (self.first_start.unwrap_or(began) - self.submitted, now - self.submitted);
        is_over.then_some(Ending { wait, completion, ..self.ending })
    }
}
