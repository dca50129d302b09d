//! A seeded day in a small cluster: nodes come and go, applications ask and release, and the scheduler is rebuilt from
//! snapshots. At the end it must have served every ask.

use fastrand::Rng;
use heddle_core::{Allocate, Amounts, AppId, AskRequest, Locality, NodeId, Place, Submission};
use heddle_runtime::PluginInfo;
use heddle_sim::Sim;

use crate::Subject;

const NODES: usize = 8;
const APPS: usize = 8;
const STEPS: usize = 150;
const STEP_MS: u64 = 200;
/// Each leaves the cluster empty, and lasts long enough for any wait for locality.
const MAX_DRAIN_ROUNDS: usize = 2000;
const DRAIN_ROUND_MS: u64 = 500;

fn node_id(index: usize) -> NodeId {
    NodeId { host: format!("host{index}").into(), port: 1 }
}

fn join(sim: &mut Sim, index: usize, rng: &mut Rng) -> Result<(), String> {
    let size = rng.i64(1..=4) * 4;
    sim.add_node(&node_id(index), &format!("/rack{}", index % 2), Amounts::new(size * 1024, size))
}

fn submit(sim: &mut Sim, rng: &mut Rng) -> Result<AppId, String> {
    let queues = sim.manager.cluster.queues().clone();
    let leaves: Vec<_> = queues.depth_first().into_iter().filter(|queue| queue.leaf).collect();
    let queue = rng.choice(leaves).map(|queue| queue.path.clone()).unwrap_or_default();
    let submission = Submission { name: "workload".into(), queue, ..Submission::default() };
    sim.submit(&format!("user{}", rng.u8(..3)), submission).map_err(|refusal| refusal.to_string())
}

fn request(rng: &mut Rng) -> AskRequest {
    let place = Place { name: format!("host{}", rng.usize(..NODES)), count: 1, relax: true };
    AskRequest {
        priority: rng.i32(..).rem_euclid(3),
        request_id: rng.i64(0..1 << 40),
        size: Amounts::new(rng.i64(1..=4) * 1024, rng.i64(1..=2)),
        count: rng.u32(1..8),
        expected_run_ms: rng.u64(..3) * 2000,
        locality: Locality { places: Vec::from_iter((rng.u8(..4) == 0).then_some(place)), strict: false },
        ..AskRequest::default()
    }
}

/// Releases each container with this chance.
fn release(sim: &mut Sim, app: AppId, chance: f32, rng: &mut Rng) {
    let held = sim.masters.get(&app).into_iter().flat_map(|master| master.held.keys().copied());
    let release = held.filter(|_| rng.f32() <= chance).collect();
    let _ = sim.allocate(app, Allocate { release, ..Allocate::default() });
}

pub fn run(subject: &Subject, seed: u64) -> Result<PluginInfo, String> {
    let ((mut sim, config), rng) = (subject.in_simulator()?, &mut Rng::with_seed(seed));
    let check = |sim: &mut Sim| {
        let record = subject.record(sim.manager.policies.inventory().describe())?;
        let has_root = sim.manager.cluster.queues().get("root").is_some();
        if has_root { Ok(record) } else { Err("it publishes no queue named root".to_owned()) }
    };
    (0..NODES).try_for_each(|index| join(&mut sim, index, rng))?;
    let submitted: Vec<_> = (0..APPS).map(|_| submit(&mut sim, rng)).collect();
    check(&mut sim)?;
    if let Some(Err(refusal)) = submitted.first().filter(|_| submitted.iter().all(Result::is_err)) {
        return Err(format!("it admitted no application: {refusal}"));
    }

    for step in 1..=STEPS {
        let (apps, index): (Vec<_>, _) = (sim.masters.keys().copied().collect(), rng.usize(1..NODES));
        match (rng.u8(..20), rng.choice(apps)) {
            (0, _) | (_, None) => drop(submit(&mut sim, rng)),
            (1, Some(app)) => {
                let owner =
                    sim.manager.cluster.app(app).map(|report| report.record.facts.user.clone()).unwrap_or_default();
                let _ = sim.manager.cluster.kill(&sim.caller(&owner), app, "");
            }
            (2, _) => {
                sim.manager.cluster.unregister_node(&node_id(index));
                sim.round(0);
                join(&mut sim, index, rng)?;
            }
            (3, Some(app)) => {
                let avoid = vec![node_id(index).host.to_string()];
                let _ = sim.allocate(app, Allocate { avoid, ..Allocate::default() });
            }
            (4..12, Some(app)) => drop(sim.allocate(app, Allocate { asks: vec![request(rng)], ..Allocate::default() })),
            (_, Some(app)) => release(&mut sim, app, 0.5, rng),
        }
        sim.round(STEP_MS);
        check(&mut sim).map_err(|cause| format!("at step {step}, {cause}"))?;
        if step % (STEPS / 3) == 0 {
            sim.refresh(config.clone())
                .map_err(|refused| format!("it could not be rebuilt from a snapshot: {refused}"))?;
        }
    }

    for _ in 0..MAX_DRAIN_ROUNDS {
        if sim.manager.cluster.totals().pending_containers == 0 {
            return check(&mut sim);
        }
        for app in sim.masters.keys().copied().collect::<Vec<_>>() {
            release(&mut sim, app, 1.0, rng);
            // An application with nothing left to do ends, and so makes way under any limit on their number.
            if let Some(report) =
                sim.manager.cluster.app(app).ok().filter(|it| it.containers == 0 && it.pending.memory_mb() == 0)
            {
                let _ = sim.manager.cluster.kill(&sim.caller(&report.record.facts.user.clone()), app, "");
            }
        }
        sim.round(DRAIN_ROUND_MS);
        check(&mut sim)?;
    }
    let waiting = sim.manager.cluster.totals().pending_containers;
    Err(format!("after a rebuild, {waiting} containers were never granted, although the cluster was empty"))
}
