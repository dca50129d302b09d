//! A workload from a seed: jobs that arrive at random, of which most are small and a few are very large.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use fastrand::Rng;
use heddle_core::{Caller, Cluster, QueueState, QueueTree};

use super::{Job, Reading, Site, Size, Tasks};

const USERS: u32 = 20;

/// A job's tasks are 2 to the power of 0 to 8, evenly, so that they are about this many on average.
const MEAN_TASKS: f64 = 46.0;
const MEAN_MB: f64 = 2304.0;
/// The share of the jobs that has each tag.
const TAGGED: f64 = 0.25;

#[derive(Clone)]
pub struct Generator {
    pub seed: u64,
    /// About this many tasks arrive within `span_ms`.
    pub tasks: u64,
    pub span_ms: u64,
    /// They run for as long as it takes to use about this much memory on average.
    pub busy_mb: f64,
    pub tags: Vec<String>,
    /// Each job states an expected run time, about which those of its tasks are spread.
    pub states_run_times: bool,
}

/// A leaf that generated jobs go to.
#[derive(Clone)]
pub struct OpenQueue {
    path: String,
    /// Never empty.
    users: Vec<Caller>,
}

impl OpenQueue {
    /// The leaves that take jobs, each with users whom its ACLs admit. If none does, all of them, so that the run says
    /// why.
    pub(crate) fn all_in(cluster: &Cluster) -> Vec<OpenQueue> {
        let queues = cluster.queues();
        let leaves =
            Vec::from_iter(queues.depth_first().into_iter().filter(|queue| queue.leaf).map(|queue| &queue.path));
        let is_running = |path: &str| {
            QueueTree::lineage(path).filter_map(|it| queues.get(it)).all(|it| it.state == QueueState::Running)
        };
        let open = leaves.iter().filter(|path| is_running(path));
        let open = open.map(|&path| OpenQueue { path: path.clone(), users: submitters(cluster, path) });
        let open = Vec::from_iter(open.filter(|queue| !queue.users.is_empty()));
        if open.is_empty() {
            return leaves.into_iter().map(|path| OpenQueue { path: path.clone(), users: made_up(&[]) }).collect();
        }
        open
    }
}

/// They are dealt among the `groups`.
fn made_up(groups: &[&str]) -> Vec<Caller> {
    let mut groups = groups.iter().cycle();
    let user =
        |number| Caller { user: format!("user{number}"), groups: Vec::from_iter(groups.next().map(|&it| it.into())) };
    (0..USERS).map(user).collect()
}

/// Made-up users if anyone may submit. Otherwise those whom the ACLs name, and made-up members of their groups.
fn submitters(cluster: &Cluster, path: &str) -> Vec<Caller> {
    let anyone = made_up(&[]);
    if anyone.iter().all(|caller| cluster.may_submit(caller, path)) {
        return anyone;
    }
    let (mut callers, mut groups) = (Vec::new(), Vec::new());
    for queue in QueueTree::lineage(path).filter_map(|path| cluster.queues().get(path)) {
        for acl in [&queue.submit_acl, &queue.admin_acl] {
            let (users, their_groups) = acl.split_once(' ').unwrap_or((acl, ""));
            callers.extend(names(users).map(|user| Caller { user: user.into(), groups: Vec::new() }));
            groups.extend(names(their_groups));
        }
    }
    callers.extend(made_up(&groups));
    callers.retain(|caller| cluster.may_submit(caller, path));
    callers
}

fn names(list: &str) -> impl Iterator<Item = &str> {
    list.split([',', '\n']).map(str::trim).filter(|name| !name.is_empty())
}

fn exponential(rng: &mut Rng, mean: f64) -> f64 {
    -mean * (1.0 - rng.f64()).ln()
}

impl Generator {
    pub fn read(self, queues: Vec<OpenQueue>) -> Reading {
        let (mut rng, position, mut time) = (Rng::with_seed(self.seed), Arc::<AtomicU64>::default(), 0.0);
        // The rest of the workload is the same whatever tags there are.
        let mut tag_rng = Rng::with_seed(!self.seed);
        let (gap_ms, made) = (self.span_ms as f64 / self.tasks as f64 * MEAN_TASKS, position.clone());
        let (mean_run_ms, length) = (self.busy_mb / MEAN_MB * self.span_ms as f64 / self.tasks as f64, self.tasks);
        let next = move || {
            let before = Some(made.load(Ordering::Relaxed)).filter(|&made| made < self.tasks)?;
            let count = (2_f64.powf(8.0 * rng.f64()).round() as u64).min(self.tasks - before);
            made.store(before + count, Ordering::Relaxed);
            time += exponential(&mut rng, gap_ms);
            let typical_ms = exponential(&mut rng, mean_run_ms);
            let run_ms = Vec::from_iter((0..count).map(|_| (typical_ms * (0.5 + rng.f64()) + 1.0) as u64)).into();
            let size = Size::new([1024, 2048, 2048, 4096][rng.usize(..4)], 1);
            let (number, queue) = (rng.u32(..USERS) as usize, rng.choice(&queues)?);
            let Caller { user, groups } = queue.users[number % queue.users.len()].clone();
            let job = Job {
                submitted: time as u64,
                user,
                groups: Some(groups).filter(|groups| !groups.is_empty()),
                queue: queue.path.clone(),
                tags: self.tags.iter().filter(|_| tag_rng.f64() < TAGGED).cloned().collect(),
                expected_run_ms: if self.states_run_times { typical_ms.ceil() as u64 } else { 0 },
                tasks: vec![Tasks { size, run_ms, ..Tasks::default() }],
                ..Job::default()
            };
            Some(
                job.check()
                    .map_err(|cause| cause.context("cannot generate a workload so long, or of so few containers")),
            )
        };
        Reading { site: Site::default(), began: None, jobs: Box::new(std::iter::from_fn(next)), position, length }
    }
}
