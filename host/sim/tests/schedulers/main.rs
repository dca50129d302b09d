//! The bundled schedulers, against the real manager under a virtual clock. `capacity` has what YARN's CapacityScheduler
//! does. The rest is what all of them do, and what goes beyond it.

mod capacity;
mod constraints;
mod fair;
mod fits;
mod gangs;
mod orders;
mod random;
mod reservations;
mod scene;
mod settings;
mod swaps;
mod victims;
mod why;

use heddle_core::{
    Allocate, Amounts, AppId, AskRequest, Cardinality, Condition, Constraint, Error, Item, NodeId, Owners, Saved,
    Stored,
};
use scene::*;

const SCHEDULERS: [&str; 3] = ["capacity", "fair", "fifo"];

/// The setting that picks a scheduler.
fn class(scheduler: &str) -> String {
    let name = scheduler[..1].to_uppercase() + &scheduler[1..];
    format!("yarn resourcemanager.scheduler.class=org.apache.hadoop.yarn.{name}Scheduler\n")
}

/// Two nodes of 8 GiB, and `x`, `y` and `z` in `root.default`.
fn cluster(scheduler: &str, settings: &str) -> Scene {
    println!("under {scheduler}");
    let mut scene = play(&class(scheduler));
    scene.then("yarn scheduler.fair.user-as-default-queue=false").then(settings).then("start\n node n1\n node n2");
    for app in ["x", "y", "z"] {
        scene.then(&format!("submit {app} => root.default"));
    }
    scene
}

/// In the queue `a`, `old` fills `n1` and then `young` fills `n2`. `y` is in `b`, which is owed half and preempts for it
/// within a second or two. The scripted plugin of this kind is in use.
fn contested(scheduler: &str, kind: &str, settings: &str) -> Scene {
    println!("under {scheduler}, with {settings}");
    let mut scene = play_apart(&class(scheduler));
    scene.plugin(kind, settings);
    scene.then(PREEMPTION).then(
        r#"capacity root.queues=a,b
        capacity root.a.capacity=50
        capacity root.b.capacity=50
        capacity user-limit-factor=-1
        capacity maximum-am-resource-percent=1
        yarn scheduler.fair.preemption=true
        yarn scheduler.fair.update-interval-ms=100
        yarn scheduler.fair.waitTimeBeforeKill=1000
        fair <queue name="a"/><queue name="b"><fairSharePreemptionTimeout>0</fairSharePreemptionTimeout>
        fair <fairSharePreemptionThreshold>1</fairSharePreemptionThreshold></queue>
        start
        node n1
        submit old queue=a => root.a
        ask old count=8
        node n2
        submit young queue=a => root.a
        ask young count=8
        submit y queue=b => root.b"#,
    );
    scene
}

fn request(count: u32) -> AskRequest {
    AskRequest { priority: 1, request_id: -7, size: Amounts::new(1024, 1), count, ..AskRequest::default() }
}

fn gang(count: u32) -> AskRequest {
    AskRequest { gang_timeout_ms: Some(0), ..request(count) }
}

fn tags(tag: &str, owners: Owners<AppId>, by_rack: bool, (min, max): (u32, u32)) -> Constraint {
    Constraint::Is(Condition::Tags(Cardinality { tag: tag.into(), owners, by_rack, min, max }))
}

fn attribute(name: &str, value: &str, equal: bool) -> Constraint {
    Constraint::Is(Condition::Attribute { name: name.into(), value: value.into(), equal })
}

/// No two of its containers on one node.
fn apart(request: AskRequest) -> AskRequest {
    AskRequest { tags: vec!["a".into()], constraint: Some(tags("a", Owners::Own, false, (0, 0))), ..request }
}

fn node(number: u8) -> NodeId {
    NodeId { host: format!("127.0.1.{number}").into(), port: 8041 }
}

impl Scene {
    fn try_ask(&mut self, app: &str, request: AskRequest) -> Result<(), Error> {
        let app = self.app(app).unwrap();
        self.sim().allocate(app, Allocate { asks: vec![request], ..Allocate::default() }).map(drop)
    }

    #[track_caller]
    fn ask(&mut self, app: &str, request: AskRequest) -> &mut Scene {
        self.try_ask(app, request).unwrap();
        self.then("wait 0");
        assert_eq!(self.sim().manager.policies.refused_proposals(), 0);
        self
    }

    /// Names these nodes in the data `vetoed`.
    #[track_caller]
    fn veto(&mut self, numbers: &[u8]) -> &mut Scene {
        let hosts: Vec<_> = numbers.iter().map(|&number| node(number).host.to_string()).collect();
        self.1.data().set("vetoed", &hosts.join("\n")).unwrap();
        assert_eq!(self.then("wait 0").sim().manager.policies.refused_proposals(), 0);
        self
    }

    /// How many containers the ledger has for the application, whether or not its AM has been told.
    fn allocated(&mut self, app: &str) -> usize {
        let app = self.app(app).unwrap();
        self.sim().manager.cluster.app(app).unwrap().containers
    }

    /// The node of each container that the application's AM has, such as `1 1 2`.
    fn spots(&mut self, app: &str) -> String {
        let app = self.app(app).unwrap();
        let mut spots: Vec<_> =
            self.sim().masters[&app].held.values().map(|it| it.node.host.replace("127.0.1.", "")).collect();
        spots.sort();
        spots.join(" ")
    }

    /// Moves the clock in large steps, which are shorter than any expiry.
    fn skip(&mut self, seconds: u64) -> &mut Scene {
        for left in (1..=seconds).rev().step_by(60) {
            self.sim().round(left.min(60) * 1000);
        }
        self.then("wait 0")
    }

    /// Has the cluster keep track of what a store would hold. It must have only just started.
    fn keep_records(&mut self) -> &mut Scene {
        self.restore(0, Vec::new())
    }

    /// Starts a new manager from what the old one would have stored. It has no nodes, and its AMs have not registered.
    fn restart(&mut self) -> &mut Scene {
        self.sim().schedule();
        let records = std::mem::take(&mut self.sim().records);
        let now = self.sim().manager.cluster.now();
        self.then("start").sim().manager.cluster.set_time(now);
        self.restore(1, records.into_iter().collect())
    }

    fn restore(&mut self, epoch: u64, items: Vec<(Item, Saved)>) -> &mut Scene {
        let (config, sim) = (self.config().unwrap().unwrap(), self.sim());
        let suspended = sim.manager.cluster.restore(Stored { epoch, started: sim.manager.cluster.now(), items });
        sim.refresh(config).unwrap();
        assert_eq!(sim.manager.cluster.resume(suspended), []);
        self
    }
}
