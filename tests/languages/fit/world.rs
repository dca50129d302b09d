//! A small seeded cluster under a probe, in which all that a view shows keeps changing.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;

use fastrand::Rng;
use heddle_config::Config;
use heddle_core::{
    Allocate, Amounts, AskRequest, AttemptId, Caller, Cardinality, Change, Cluster, Command, Condition, Constraint,
    Definition, Drain, Endpoint, Grant, LabelSource, Launch, Load, Locality, MasterSpec, NodeId, NodeKey, Owners,
    Place, Reclass, Refusal, Registration, Report, ReservationId, Resize, Settings, Stage, Submission, Target,
};
use heddle_runtime::{Installed, PluginInfo, Policies, Runtime};
use heddle_test_support::{Keys, fixture};

use super::figures;

const USUAL_SEEDS: Range<u64> = 0..20;
const STEPS: usize = 150;
/// With [`APPS`], few enough that a turn stays below the refusals at which an SDK stops proposing.
const NODES: usize = 8;
const APPS: usize = 3;
/// In a row. More than the cluster has room for containers, so some of these turns have allocated nothing.
const MAX_TURNS: usize = 200;
const LABELS: [&str; 4] = ["", "", "shared", "exclusive"];
const ATTRIBUTE: &str = "rm.yarn.io/disk";
const DATA: &str = "probe";
/// All steps together take less than the watchdog allows, for a probe leaves asks waiting.
const STEP_MS: u64 = 10;
const KEYS: Keys = &[
    // An interpreter is slow to start, and a probe proposes far more than a scheduler would.
    ("heddle.plugins.scheduler.probe.deadline-ms", "60000"),
    ("heddle.plugins.time-zone", figures::ZONE),
    ("heddle.plugins.victim.scripted.settings.cost", "largest"),
    ("heddle.plugins.fit.scripted.settings.score", "number"),
    ("heddle.plugins.fit.scripted.settings.reads", "size"),
];

/// What a probe has been asked about. The usual seeds must reach each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Case {
    Allowed,
    Borrowed,
    Growth,
    NotWanted,
    Draining,
    WrongPartition,
    MasterInWrongPartition,
    Blacklisted,
    Vetoed,
}

const CASES: usize = 9;

struct Master {
    attempt: AttemptId,
    response_id: u32,
    held: Vec<Grant>,
}

struct World {
    cluster: Cluster,
    policies: Policies,
    runtime: Runtime,
    verdicts: Verdicts,
    masters: Vec<Master>,
    reservations: Vec<ReservationId>,
    rng: Rng,
    seen: BTreeSet<Case>,
    /// Those that have been other than 0.
    figures_seen: BTreeSet<&'static str>,
}

/// Which `fit` plugin a seed has.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Verdicts {
    None,
    Lasting,
    /// They depend on what a node has free.
    Fleeting,
}

/// A compiled probe, with the plugins that it runs beside.
pub struct Probe {
    runtime: Runtime,
    config: Config,
    plugins: Vec<Installed>,
    fit: Installed,
}

impl Probe {
    pub fn load(component: &Path) -> Probe {
        let mut config = Config::default();
        for (key, value) in KEYS {
            config.set(key, value);
        }
        let runtime = Runtime::deterministic(&config).unwrap();
        let load = |name, file: &Path| Installed::from_file(&runtime, &config, name, file).unwrap();
        let plugins = vec![load("probe", component), load("scripted", &fixture("victim"))];
        let fit = load("scripted", &fixture("fit"));
        Probe { config: plugins[0].alone_in(&config, &["preempt".into()]), runtime, plugins, fit }
    }

    fn start(&self, mut config: Config, seed: u64) -> World {
        let verdicts = [Verdicts::None, Verdicts::Lasting, Verdicts::None, Verdicts::Fleeting][seed as usize % 4];
        let mut plugins = self.plugins.clone();
        match verdicts {
            Verdicts::None => {}
            Verdicts::Lasting => config.set("heddle.plugins.fit.scripted.settings.veto-odd", "true"),
            Verdicts::Fleeting => config.set("heddle.plugins.fit.scripted.settings.veto-free-below-mb", "3072"),
        }
        if verdicts != Verdicts::None {
            plugins.push(self.fit.clone());
        }
        let settings = Settings { label_source: LabelSource::Admins, queuing_limit: 4, ..Settings::default() };
        let mut cluster = Cluster::new(settings, 1_700_000_000_000);
        let (policies, _) = Policies::start_with(&self.runtime, config, plugins, &mut cluster).unwrap();
        World {
            cluster,
            policies,
            runtime: self.runtime.clone(),
            verdicts,
            masters: Vec::new(),
            reservations: Vec::new(),
            rng: Rng::with_seed(seed),
            seen: BTreeSet::new(),
            figures_seen: BTreeSet::new(),
        }
    }

    /// Panics if the probe fails on any seed, or reports what the ledger does not have.
    pub fn play(&self) {
        let (mut seen, mut figures_seen) = (BTreeSet::new(), BTreeSet::new());
        heddle_test_seeds::each(USUAL_SEEDS, |seed| {
            self.runtime.data().remove(DATA);
            let mut world = self.start(self.config.clone(), seed);
            world.set_up();
            for _ in 0..STEPS {
                world.step();
            }
            assert!(world.policies.refused_proposals() > 0, "the probe has not been serving");
            assert!(world.probe().stats.metrics["asks_heard"] > 0.0, "the probe has heard of no change");
            seen.append(&mut world.seen);
            figures_seen.append(&mut world.figures_seen);
        });
        if heddle_test_seeds::include(USUAL_SEEDS) {
            assert!(seen.len() == CASES, "the seeds reach only {seen:?}");
            assert!(figures_seen.len() == figures::COUNT, "all figures but {figures_seen:?} are always 0");
        }
    }

    /// What the probe's first turn, with this setting, leaves as its problem.
    pub fn problem_with(&self, key: &str, value: &str) -> String {
        let mut config = self.config.clone();
        config.set(&format!("heddle.plugins.scheduler.probe.settings.{key}"), value);
        let mut world = self.start(config, 0);
        world.join(0);
        world.policies.take_turn(&mut world.cluster);
        world.probe().problem
    }
}

/// The last two share a host.
fn node(index: usize) -> NodeId {
    NodeId { host: format!("host{}", index.min(NODES - 2)).into(), port: 1 + index as u16 }
}

fn owner() -> Caller {
    Caller { user: "alice".into(), groups: Vec::new() }
}

impl World {
    fn set_up(&mut self) {
        self.cluster.add_labels(&[("shared".into(), false), ("exclusive".into(), true)]).unwrap();
        for index in 0..NODES {
            self.join(index);
            self.label(index);
        }
        for _ in 0..APPS {
            let app = self.cluster.submit(&mut self.policies, &owner(), Submission::default()).unwrap();
            let attempt = AttemptId { app, number: 1 };
            self.cluster.register_master(attempt, Endpoint::default()).unwrap();
            self.masters.push(Master { attempt, response_id: 0, held: Vec::new() });
        }
    }

    /// A node that is draining or has been taken out refuses some of these, which is as good a step as any.
    fn step(&mut self) {
        let index = self.rng.usize(..NODES);
        let target = Target::Node(node(index));
        self.cluster.set_time(self.cluster.now() + STEP_MS);
        match self.rng.u8(..22) {
            0 => self.label(index),
            1 => _ = self.cluster.decommission(&target, Some(Drain { timeout_s: None })),
            2 | 3 => {
                self.cluster.unregister_node(&node(index));
                let _ = self.cluster.recommission(&target);
                self.join(index);
            }
            4 => _ = self.cluster.resize_node(&target, &Amounts::new(self.rng.i64(1..=12) * 1024, 6), None),
            5 => {
                let attributes = BTreeMap::from([(ATTRIBUTE.to_owned(), self.pick(&["ssd", "hdd"]))]);
                self.cluster.update_attributes(&node(index).host, &attributes, &[]).unwrap();
            }
            6 => self.ask_for_master(),
            7 => self.reserve_or_delete(),
            8 if self.rng.bool() => self.runtime.data().set(DATA, &self.rng.u8(..).to_string()).unwrap(),
            8 => _ = self.runtime.data().remove(DATA),
            _ => self.call(),
        }
        self.take_turns();
    }

    fn pick(&mut self, names: &[&str]) -> String {
        names[self.rng.usize(..names.len())].into()
    }

    fn host_or_rack(&mut self) -> String {
        if self.rng.bool() { node(self.rng.usize(..NODES)).host.to_string() } else { self.rack() }
    }

    fn rack(&mut self) -> String {
        self.pick(&["/a", "/b", "/c"])
    }

    fn join(&mut self, index: usize) {
        let registration = Registration {
            rack: self.rack(),
            version: "1.0.0".into(),
            size: Amounts::new(self.rng.i64(4..=16) * 1024, self.rng.i64(4..=12)),
            report: Report {
                queue_limit: 4,
                load: Load { memory_mb: self.rng.u64(..4096), cores: 1.0 },
                ..Report::default()
            },
            ..Registration::default()
        };
        self.cluster.register_node(&node(index), registration);
    }

    fn label(&mut self, index: usize) {
        let label = self.pick(&LABELS);
        self.cluster.label_nodes(&[(Target::Node(node(index)), label)]).unwrap();
    }

    /// Submits an application that has an AM to place, and kills it once the probe has tried.
    fn ask_for_master(&mut self) {
        let launch = Launch { command: Command::Shell("am".into()), env: Default::default(), rest: Vec::new() };
        let master = MasterSpec { size: Amounts::new(1024, 1), launch, label: Some(self.pick(&LABELS)) };
        let submission = Submission { master: Some(master), ..Submission::default() };
        let app = self.cluster.submit(&mut self.policies, &owner(), submission).unwrap();
        self.take_turns();
        self.cluster.kill(&owner(), app, "").unwrap();
    }

    fn reserve_or_delete(&mut self) {
        if let Some(id) = self.reservations.pop_if(|_| self.rng.bool()) {
            return self.cluster.delete_reservation(&mut self.policies, &owner(), id).unwrap();
        }
        let arrival = self.cluster.now() + 60_000;
        let stages = vec![Stage { size: Amounts::new(1024, 1), count: 1, together: 1, duration_ms: 1000 }];
        let definition = Definition { arrival, deadline: arrival + 1000, stages, ..Definition::default() };
        let made = self.cluster.reserve(&mut self.policies, &owner(), (None, "root.default"), definition);
        self.reservations.push(made.unwrap().id);
    }

    /// One of the AMs makes a call, with turns between the call and its answer.
    fn call(&mut self) {
        let index = self.rng.usize(..APPS);
        let Master { attempt, response_id, .. } = self.masters[index];
        let mut call = Allocate { response_id, ..Allocate::default() };
        let held = self.masters[index].held.clone();
        match (self.rng.u8(..10), self.rng.choice(&held)) {
            (0, _) => call.avoid.push(self.host_or_rack()),
            (1, _) => call.stop_avoiding = (0..4).map(|_| self.host_or_rack()).collect(),
            (2, Some(&Grant { id, version, size, .. })) => {
                call.resizes.push(Resize { id, version, size: Amounts::new(size.memory_mb() + 1024, size.vcores()) });
            }
            (3, Some(&Grant { id, version, opportunistic, .. })) => {
                call.reclasses.push(Reclass { id, version, opportunistic: !opportunistic });
            }
            (4 | 5, _) => call.release = held.iter().map(|grant| grant.id).filter(|_| self.rng.bool()).collect(),
            // Within a gang the turn goes on, and the host may grant what the SDK would wait for a new verdict on.
            (6, _) if self.verdicts != Verdicts::Fleeting && self.rng.bool() => call.asks.push(self.gang()),
            _ => call.asks.push(self.ask()),
        }
        self.cluster.ask(attempt, call).unwrap();
        self.take_turns();

        let answer = self.cluster.answer(&mut self.policies, attempt).unwrap();
        let master = &mut self.masters[index];
        master.response_id = answer.response_id;
        master.held.retain(|held| answer.resized.iter().all(|grant| grant.id != held.id));
        master.held.extend(answer.granted.iter().chain(&answer.resized).cloned());
        master.held.retain(|held| answer.completed.iter().all(|(id, _)| *id != held.id));
    }

    /// It may name a place twice, or with a count of 0.
    fn ask(&mut self) -> AskRequest {
        let places: Vec<_> = (0..self.rng.u8(..4))
            .map(|_| Place { name: self.host_or_rack(), count: self.rng.u32(..3), relax: self.rng.bool() })
            .collect();
        let strict = self.rng.bool() && places.iter().any(|place| place.count > 0);
        let has_terms = self.rng.bool();
        AskRequest {
            priority: self.rng.i32(0..4),
            size: Amounts::new(self.rng.i64(1..=3) * 1024, self.rng.i64(1..=3)),
            count: self.rng.u32(..6),
            expected_run_ms: self.rng.u64(..3) * 1000,
            label: Some(self.pick(&LABELS)),
            locality: Locality { places, strict },
            tags: if has_terms { vec![self.pick(&["web", "db"])] } else { Vec::new() },
            constraint: has_terms.then(|| self.constraint()),
            ..AskRequest::default()
        }
    }

    fn gang(&mut self) -> AskRequest {
        let (request_id, count) = (self.rng.i64(1..), self.rng.u32(1..8));
        AskRequest { request_id, count, gang_timeout_ms: Some(600_000), ..self.ask() }
    }

    /// Its parts never contradict each other, which the host would refuse.
    fn constraint(&mut self) -> Constraint {
        let owners = match self.rng.u8(..4) {
            0 => Owners::Own,
            1 => Owners::Others,
            2 => Owners::All,
            _ => Owners::App(self.masters[self.rng.usize(..APPS)].attempt.app),
        };
        let (tag, min) = (self.pick(&["web", "db"]), self.rng.u32(..2));
        let tags = Cardinality { tag, owners, by_rack: self.rng.bool(), min, max: min + self.rng.u32(..3) };
        let attribute = Condition::Attribute { name: ATTRIBUTE.into(), value: "ssd".into(), equal: self.rng.bool() };
        let parts = vec![Constraint::Is(Condition::Tags(tags)), Constraint::Is(attribute)];
        if self.rng.bool() { Constraint::All(parts) } else { Constraint::Any(parts) }
    }

    /// Stale verdicts are renewed first: if they stay as they were, the probe gets no turn for them.
    fn is_turn_due(&mut self) -> bool {
        self.cluster.judge_stale();
        self.policies.next_turn(&self.cluster).is_some_and(|due| due <= self.cluster.now())
    }

    fn take_turns(&mut self) {
        let mut turns = 0;
        while self.is_turn_due() {
            turns += 1;
            assert!(turns <= MAX_TURNS, "the turns do not end: {:#?}", self.cluster.snapshot());
            let before = self.cluster.snapshot();
            self.note_cases(&before);
            self.policies.take_turn(&mut self.cluster);
            let probe = self.probe();
            assert!(probe.faults == 0 && probe.active, "{}\n{before:#?}", probe.problem);

            let data = self.runtime.data().get(DATA).map_or(0, |text| text.parse().unwrap());
            let mut expected = figures::expected(&before, self.cluster.now(), data);
            expected.retain(|_, figure| *figure != 0);
            let reported = probe.stats.metrics.iter().map(|(name, &figure)| (name.as_str(), figure as u64));
            let reported = reported.filter(|&(name, figure)| figure != 0 && name != "asks_heard");
            assert_eq!(BTreeMap::from_iter(reported), expected, "{before:#?}");
            self.figures_seen.extend(expected.into_keys());
        }
    }

    fn probe(&mut self) -> PluginInfo {
        self.policies.inventory().describe().into_iter().find(|plugin| plugin.name == "probe").unwrap()
    }

    fn note_cases(&mut self, snapshot: &[Change]) {
        let partition = |change: &Change| match change {
            Change::NodeSet(key, facts) => Some((*key, facts.partition)),
            _ => None,
        };
        let nodes: BTreeMap<NodeKey, _> = snapshot.iter().filter_map(partition).collect();
        for change in snapshot {
            let Change::AskAdded { ask, facts, .. } = change else { continue };
            for (&node, &partition) in &nodes {
                self.seen.insert(match self.cluster.check_fit(*ask, node) {
                    Ok(()) if facts.node.is_some() => Case::Growth,
                    Ok(()) if facts.partition != partition => Case::Borrowed,
                    Ok(()) => Case::Allowed,
                    Err(Refusal::NotWanted) => Case::NotWanted,
                    Err(Refusal::Closed) => Case::Draining,
                    Err(Refusal::WrongPartition) if facts.master => Case::MasterInWrongPartition,
                    Err(Refusal::WrongPartition) => Case::WrongPartition,
                    Err(Refusal::Avoided) => Case::Blacklisted,
                    Err(Refusal::Vetoed) => Case::Vetoed,
                    Err(other) => panic!("the rule gave {other:?}"),
                });
            }
        }
    }
}
