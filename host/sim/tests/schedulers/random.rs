//! Seeded workloads of gangs and constrained asks, among lost nodes and swaps between all bundled schedulers.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use heddle_core::{AttemptId, Submission};

use crate::*;

const SITE: &str = r#"
    capacity root.queues=a,b
    capacity root.a.capacity=50
    capacity root.b.capacity=50
    capacity user-limit-factor=-1
    capacity maximum-am-resource-percent=0.1
    yarn scheduler.fair.waitTimeBeforeKill=1000
    fair <queueMaxAMShareDefault>0.1</queueMaxAMShareDefault>
    fair <defaultFairSharePreemptionTimeout>1</defaultFairSharePreemptionTimeout>"#;

const STEP_MS: u64 = 200;
const BUSY_STEPS: u32 = 150;
const MAX_STEPS: u32 = 3000;

/// It must have all of its containers for `steps_left` steps, and starts again if it loses one.
struct Job {
    request: AskRequest,
    steps_left: u32,
    losses: usize,
}

fn new_job(rng: &mut Rng) -> Job {
    let size = Amounts::new(1024 * rng.i64(1..=2), 1);
    let request = match rng.u8(..5) {
        0 => request(rng.u32(1..=4)),
        1 => apart(request(rng.u32(1..=3))),
        2 => apart(gang(rng.u32(1..=4))),
        _ => gang(rng.u32(1..=9)),
    };
    Job { request: AskRequest { size, ..request }, steps_left: rng.u32(1..8), losses: 0 }
}

/// With `is_judged`, a `fit` plugin scores the nodes, and vetoes some of them for a while.
fn run(seed: u64, is_judged: bool) {
    let rng = &mut Rng::with_seed(seed);
    let mut scene = play_apart(SITE);
    if is_judged {
        let settings = ["score = 'number'", "score = 'used'", "only-queue = 'root.a'", "reads = 'queue,size,master'"];
        scene.plugin("fit", &format!("veto-data = 'vetoed'\n{}", rng.choice(settings).unwrap()));
    }
    if rng.bool() {
        scene.then(PREEMPTION).then("yarn scheduler.fair.preemption=true");
    }
    scene.then(&class(SCHEDULERS[seed as usize % 3])).then("start\n node n1\n node n2\n node n3\n node n4");
    let (mut jobs, mut newest_node) = (BTreeMap::new(), 4);
    for step in 0.. {
        assert!(step < MAX_STEPS, "{} jobs have not ended", jobs.len());
        match rng.u8(..50) {
            _ if step == BUSY_STEPS && is_judged => _ = scene.veto(&[]),
            _ if step >= BUSY_STEPS && jobs.is_empty() => break,
            _ if step >= BUSY_STEPS => {}
            // Capacity has no queue for what `fifo` admits.
            0 | 1 => _ = scene.then(&class(rng.choice(SCHEDULERS).unwrap())).step("refresh-queues").unwrap(),
            2 => {
                newest_node += 1;
                scene.then(&format!("unregister n{}\n node n{newest_node}", newest_node - 4));
            }
            3..12 => {
                let queue = rng.choice(["a", "b"]).unwrap();
                let plain = Submission { queue: queue.into(), ..Submission::default() };
                // With more AMs than this under `fifo`, which has no limit on them, no gang might fit.
                let submission = if rng.bool() && jobs.len() < 4 { managed(queue, 1024) } else { plain };
                jobs.insert(scene.sim().submit("alice", submission).unwrap(), new_job(rng));
            }
            12..16 if is_judged => {
                let vetoed: Vec<_> = (newest_node - 3..=newest_node).filter(|_| rng.u8(..3) == 0).collect();
                scene.veto(&vetoed);
            }
            _ => {}
        }
        let sim = scene.sim();
        sim.round(STEP_MS);
        jobs.retain(|&app, job| advance(sim, app, job));
        assert_eq!(
            (sim.manager.cluster.audit(), sim.recoveries, sim.manager.policies.refused_proposals()),
            (vec![], 0, 0)
        );
    }
}

/// Plays a job's AM for one step, and says whether it goes on.
fn advance(sim: &mut heddle_sim::Sim, app: AppId, job: &mut Job) -> bool {
    let record = sim.manager.cluster.app(app).unwrap().record;
    let (attempt, has_ended): (AttemptId, _) = (record.attempts.back().unwrap().id, record.finished.is_some());
    if has_ended
        || (sim.masters.get(&app).is_none_or(|master| master.attempt != attempt) && sim.register(attempt).is_err())
    {
        return !has_ended;
    }
    let (master, count) = (&sim.masters[&app], job.request.count as usize);
    let lost = master.exits.len() > std::mem::replace(&mut job.losses, master.exits.len());
    let (is_gang, held) = (job.request.gang_timeout_ms.is_some(), master.held.len());
    assert!(!is_gang || lost || held == 0 || held == count, "{app} has {held} of its gang of {count}");
    let nodes: BTreeSet<_> = master.held.values().map(|grant| &grant.node).collect();
    assert!(job.request.constraint.is_none() || nodes.len() == held, "{app} has two containers on one node");
    assert_eq!(master.rejected, []);

    // Single containers that waited for each other could do so for ever.
    job.steps_left -= u32::from(held == count || (!is_gang && held > 0));
    if job.steps_left == 0 {
        sim.manager.cluster.kill(&sim.caller("alice"), app, "").unwrap();
        return false;
    }
    let release: Vec<_> = master.held.keys().copied().filter(|_| is_gang && held < count).collect();
    job.losses += release.len();
    let request = AskRequest { count: (count + release.len() - held) as u32, ..job.request.clone() };
    sim.allocate(app, Allocate { asks: vec![request], release, ..Allocate::default() }).ok();
    true
}

#[test]
fn gangs_come_whole_constraints_hold_and_every_job_ends() {
    heddle_test_seeds::each(0..24, |seed| run(seed, false));
}

#[test]
fn that_is_so_under_vetoes_too_and_no_scheduler_proposes_a_vetoed_node() {
    heddle_test_seeds::each(0..12, |seed| run(seed, true));
}
