//! Plays scenarios step by step, for the tests of the bundled schedulers.

use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::sync::LazyLock;

use heddle_config::Config;
use heddle_core::{Change, Submission};
use heddle_runtime::Runtime;
use heddle_sim::Player;

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let cache = concat!(env!("CARGO_TARGET_TMPDIR"), "/plugin-cache");
    Runtime::new(&Config::from_pairs([("heddle.plugins.cache-dir", cache)])).unwrap()
});

pub const CONFIGS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/configs");

/// Preemption that takes all that is owed at once, a second after its notice.
pub const PREEMPTION: &str = "
    yarn resourcemanager.scheduler.monitor.enable=true
    preemption monitoring_interval=200
    preemption max_wait_before_kill=1000
    preemption total_preemption_per_round=1
    preemption natural_termination_factor=1
";

/// A scenario in the middle of being played.
pub struct Scene(pub Player, pub Runtime);

/// Plays the language of `tests/scenarios`, with `preemption KEY=VALUE` as one more setting.
#[track_caller]
pub fn play(script: &str) -> Scene {
    play_on(RUNTIME.clone(), script)
}

/// As [`play`], with plugins' data of its own.
#[track_caller]
pub fn play_apart(script: &str) -> Scene {
    play_on(RUNTIME.apart(), script)
}

#[track_caller]
fn play_on(runtime: Runtime, script: &str) -> Scene {
    let mut scene = Scene(Player::new(&runtime, Path::new(CONFIGS)).unwrap(), runtime);
    scene.then(script);
    scene
}

impl Scene {
    #[track_caller]
    pub fn then(&mut self, script: &str) -> &mut Scene {
        let script = script.replace("  preemption ", "  yarn resourcemanager.monitor.capacity.preemption.");
        if let Err(error) = self.0.play(&script) {
            panic!("{error:#}");
        }
        self
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.folder().join(name), content).unwrap();
    }

    /// Puts the scripted plugin of this kind into the config folder, under the kind's name. `settings` is TOML.
    pub fn plugin(&self, kind: &str, settings: &str) {
        let file = format!("{}/../../tests/plugins/dist/{kind}/scripted.wasm", env!("CARGO_MANIFEST_DIR"));
        std::fs::create_dir_all(self.folder().join("plugins")).unwrap();
        self.write(&format!("plugins/{kind}.wasm"), std::fs::read(file).unwrap());
        self.write("heddle.toml", format!("[plugins.{kind}.{kind}.settings]\n{settings}"));
    }

    #[track_caller]
    pub fn refused(&mut self, step: &str, words: &[&str]) {
        self.then(&format!("{step} => refused"));
        assert!(words.iter().all(|word| self.refusal.contains(word)), "{} lacks one of {words:?}", self.refusal);
    }

    /// The hosts of the nodes that are held for an ask.
    pub fn held(&mut self) -> Vec<String> {
        let snapshot = self.sim().manager.cluster.snapshot();
        let is_held =
            |key| snapshot.iter().any(|change| matches!(change, Change::HoldSet { node, .. } if *node == key));
        let host = |change: &Change| match change {
            Change::NodeSet(key, facts) if is_held(*key) => Some(facts.host.replace("127.0.1.", "n")),
            _ => None,
        };
        snapshot.iter().filter_map(host).collect()
    }

    pub fn notices(&mut self) -> usize {
        self.sim().manager.cluster.snapshot().iter().filter(|change| matches!(change, Change::NoticeSet(..))).count()
    }

    pub fn why(&mut self, app: &str) -> String {
        let (app, sim) = (self.app(app).unwrap(), self.sim());
        sim.manager.cluster.why_waiting(&mut sim.manager.policies, app).unwrap_or_default().to_string()
    }

    /// Every published queue but root, with its state.
    pub fn queues(&mut self) -> String {
        let queues = self.sim().manager.cluster.queues().depth_first().into_iter().skip(1);
        queues.map(|queue| format!("{} {:?}", &queue.path[5..], queue.state)).collect::<Vec<_>>().join(", ")
    }
}

impl Deref for Scene {
    type Target = Player;

    fn deref(&self) -> &Player {
        &self.0
    }
}

impl DerefMut for Scene {
    fn deref_mut(&mut self) -> &mut Player {
        &mut self.0
    }
}

/// A submission whose AM takes a container.
pub fn managed(queue: &str, memory_mb: i64) -> Submission {
    use heddle_core::{Amounts, Command, Launch, MasterSpec};
    let launch = Launch { command: Command::Shell("true".into()), env: Default::default(), rest: Vec::new() };
    let master = MasterSpec { size: Amounts::new(memory_mb, 1), launch, label: None };
    Submission { queue: queue.into(), master: Some(master), ..Submission::default() }
}
