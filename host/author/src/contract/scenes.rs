//! Situations in which a manager's watchdog retires a scheduler. The simulator has that same watchdog, so it alone
//! judges here, and a scheduler is held to no rule that it would not meet on a cluster.

use heddle_core::{Allocate, Amounts, AppId, AskRequest, NodeId, Submission};
use heddle_runtime::PluginInfo;
use heddle_sim::Sim;

use crate::Subject;

const SLOT_MB: i64 = 1024;
const SLOTS_PER_NODE: u32 = 4;
const GANG: u32 = 8;
/// A wait lasts three times the watchdog's limit.
const ROUNDS_PER_LIMIT: u64 = 8;
const ROUNDS: u64 = 3 * ROUNDS_PER_LIMIT;

struct Scene {
    subject: Subject,
    sim: Sim,
    round_ms: u64,
}

/// A backlog builds up on a cluster that is large enough for a wasteful search to show.
pub fn busy_turns(subject: &Subject) -> Result<PluginInfo, String> {
    let mut scene = Scene::start(subject, 64)?;
    for user in 0..24 {
        if let Some(app) = scene.submit(&format!("user{user}"))? {
            scene.ask(app, 16, false)?;
        }
        scene.round(100)?;
    }
    scene.record()
}

/// One user is served, and then others ask, with room for all.
pub fn idle_room(subject: &Subject) -> Result<PluginInfo, String> {
    let mut scene = Scene::start(subject, 8)?;
    for user in ["alice", "bob", "carol"] {
        if let Some(app) = scene.submit(user)? {
            scene.ask(app, 1, false)?;
        }
        scene.round(100)?;
    }
    for _ in 0..ROUNDS {
        scene.round(scene.round_ms)?;
    }
    scene.record()
}

/// Two gangs wait for a full cluster, which then empties at once, and has room for one and a half of them.
pub fn rival_gangs(subject: &Subject) -> Result<PluginInfo, String> {
    let slots = GANG * 3 / 2;
    let mut scene = Scene::start(subject, slots / SLOTS_PER_NODE)?;
    let mut apps = Vec::new();
    for (user, count, is_gang) in [("carol", slots, false), ("alice", GANG, true), ("bob", GANG, true)] {
        if let Some(app) = scene.submit(user)? {
            scene.ask(app, count, is_gang)?;
            apps.push(app);
        }
        scene.round(100)?;
    }
    for _ in 0..ROUNDS {
        for &app in &apps {
            let release = scene.sim.masters.get(&app).into_iter().flat_map(|it| it.held.keys().copied()).collect();
            let _ = scene.sim.allocate(app, Allocate { release, ..Allocate::default() });
        }
        scene.round(scene.round_ms)?;
    }
    scene.record()
}

impl Scene {
    fn start(subject: &Subject, nodes: u32) -> Result<Scene, String> {
        let (subject, limit_ms) = subject.watched()?;
        let (mut sim, _) = subject.in_simulator()?;
        for index in 0..nodes {
            let (id, slots) = (NodeId { host: format!("host{index}").into(), port: 1 }, i64::from(SLOTS_PER_NODE));
            sim.add_node(&id, "", Amounts::new(slots * SLOT_MB, slots))?;
        }
        Ok(Scene { subject, sim, round_ms: limit_ms.div_ceil(ROUNDS_PER_LIMIT) })
    }

    /// To the first queue that takes it. A site's ACLs may keep the user out of all.
    fn submit(&mut self, user: &str) -> Result<Option<AppId>, String> {
        let queues = self.sim.manager.cluster.queues().clone();
        let app = queues.depth_first().into_iter().filter(|queue| queue.leaf).find_map(|queue| {
            let submission = Submission { name: user.into(), queue: queue.path.clone(), ..Submission::default() };
            self.sim.submit(user, submission).ok()
        });
        self.record().map(|_| app)
    }

    fn ask(&mut self, app: AppId, count: u32, is_gang: bool) -> Result<(), String> {
        let (size, gang_timeout_ms) = (Amounts::new(SLOT_MB, 1), is_gang.then_some(0));
        let asks = vec![AskRequest { size, count, gang_timeout_ms, ..AskRequest::default() }];
        // A site's limits may refuse it, which is no fault of the scheduler's.
        let _ = self.sim.allocate(app, Allocate { asks, ..Allocate::default() });
        self.record().map(drop)
    }

    fn round(&mut self, ms: u64) -> Result<(), String> {
        self.sim.round(ms);
        self.record().map(drop)
    }

    fn record(&mut self) -> Result<PluginInfo, String> {
        self.subject.record(self.sim.manager.policies.inventory().describe())
    }
}
