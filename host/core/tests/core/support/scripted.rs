//! Hooks whose answers a test writes as closures.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use heddle_core::hooks::*;

use super::*;

type Rule = Box<dyn Fn(Time, &FitAsk, &FitNode) -> Judgement + Send + Sync>;

pub struct ScriptedJudge {
    reads: Reads,
    rule: Rule,
    judged: AtomicUsize,
}

impl ScriptedJudge {
    pub fn install(
        cluster: &mut Cluster,
        reads: &[Fact],
        rule: impl Fn(Time, &FitAsk, &FitNode) -> Judgement + Send + Sync + 'static,
    ) -> Arc<ScriptedJudge> {
        let reads = reads.iter().copied().collect();
        let judge = Arc::new(ScriptedJudge { reads, rule: Box::new(rule), judged: AtomicUsize::new(0) });
        cluster.set_judge(Some(judge.clone()));
        judge
    }

    /// How many verdicts it has given since the last call.
    pub fn take_count(&self) -> usize {
        self.judged.swap(0, Ordering::Relaxed)
    }
}

impl Judge for ScriptedJudge {
    fn reads(&self) -> Reads {
        self.reads
    }

    fn judge(&self, now: Time, ask: &FitAsk, nodes: &[FitNode]) -> Vec<Judgement> {
        self.judged.fetch_add(nodes.len(), Ordering::Relaxed);
        nodes.iter().map(|node| (self.rule)(now, ask, node)).collect()
    }
}

pub fn veto_if(is_vetoed: bool) -> Judgement {
    let veto = is_vetoed.then(|| Veto { plugin: "picky".into(), reason: "not this one".into() });
    Judgement { veto, ..Judgement::default() }
}

pub type Decision = Result<Vec<Amendment>, String>;

/// Gives the same answers each time, and keeps what it was shown.
pub struct ScriptedReviewer {
    name: &'static str,
    pub for_jobs: Mutex<Decision>,
    pub for_asks: Mutex<Decision>,
    pub jobs: Mutex<Vec<(JobReview, Usage)>>,
    pub asks: Mutex<Vec<(AskReview, Usage)>>,
}

impl ScriptedReviewer {
    pub fn new(name: &'static str, for_jobs: Decision, for_asks: Decision) -> Arc<ScriptedReviewer> {
        let (for_jobs, for_asks) = (Mutex::new(for_jobs), Mutex::new(for_asks));
        Arc::new(ScriptedReviewer { name, for_jobs, for_asks, jobs: Mutex::default(), asks: Mutex::default() })
    }
}

impl Reviewer for ScriptedReviewer {
    fn name(&self) -> &str {
        self.name
    }

    fn review_job(&self, _: Time, job: &JobReview, usage: &Usage) -> Decision {
        self.jobs.lock().unwrap().push((job.clone(), usage.clone()));
        self.for_jobs.lock().unwrap().clone()
    }

    fn review_ask(&self, _: Time, ask: &AskReview, usage: &Usage) -> Decision {
        self.asks.lock().unwrap().push((ask.clone(), usage.clone()));
        self.for_asks.lock().unwrap().clone()
    }
}

/// GPUs with the ids from 0, two to a switch.
pub fn gpus(count: i64) -> Vec<Device> {
    let gpu = |number: i64| Device {
        resource: GPU.into(),
        id: number.to_string(),
        attributes: [("switch".into(), (number / 2).to_string())].into(),
    };
    (0..count).map(gpu).collect()
}

pub fn limit(queue: &str, memory_mb: i64) -> QueueLimit {
    let mut maximum = Resources([i64::MAX; MAX_RESOURCE_TYPES]);
    maximum.0[0] = memory_mb;
    QueueLimit { queue: queue.into(), partition: PartitionKey::DEFAULT, maximum }
}
