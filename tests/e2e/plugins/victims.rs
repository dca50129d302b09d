//! A `victim` plugin on a live cluster. It is told to take the oldest, where Heddle by itself takes the newest.

use heddle_test_support::{Cluster, Daemon, Keys, Process, Sandbox, text, until};

use super::{await_started, fixture};

const OLDEST_FIRST: Keys = &[("heddle.plugins.victim.oldest.settings.cost", "oldest")];

/// One node with room for four containers.
struct Full {
    _jobs: [Process; 2],
    agent: Daemon,
    cluster: Cluster,
}

impl Full {
    /// The jobs `old` and then `young` fill the node, in the queue `default`.
    fn start(sandbox: Sandbox, keys: Keys) -> Full {
        sandbox.write("manager/plugins/oldest.wasm", fixture("victim"));
        let cluster = Cluster::start_in(sandbox, &[OLDEST_FIRST, keys].concat());
        let agent = cluster.add_agent(&[]);
        let jobs = ["old", "young"].map(|name| {
            let job = sleepers(&cluster, name, "default", "2");
            await_started(&job, 2);
            job
        });
        Full { _jobs: jobs, agent, cluster }
    }

    fn containers(&self) -> [u64; 2] {
        ["old", "young"].map(|name| self.cluster.await_app(name, "RUNNING")["containers"].as_u64().unwrap())
    }

    fn assert_the_old_job_lost_one(&self) {
        until("one container has gone", || self.containers().iter().sum::<u64>() == 3);
        assert_eq!(self.containers(), [1, 2]);
        let plugins = self.cluster.list(&["plugin", "list"]);
        let plugin = plugins.iter().find(|plugin| plugin["kind"] == "victim").unwrap();
        assert!(plugin["active"] == true && text(&plugin["problem"]).is_empty(), "{plugin}");
        self.cluster.heddle(&["admin", "audit"]).success();
    }

    fn assert_preempted_from_the_old_job(&self) {
        let owed = sleepers(&self.cluster, "owed", "other", "1");
        await_started(&owed, 1);
        self.assert_the_old_job_lost_one();
    }
}

fn sleepers(cluster: &Cluster, name: &str, queue: &str, tasks: &str) -> Process {
    cluster.spawn(&["run", "--name", name, "--queue", queue, "-n", tasks, "sh", "-c", "echo started; sleep 600"])
}

#[test]
fn capacity_preempts_what_the_plugin_ranks_first() {
    let keys = [
        ("yarn.resourcemanager.scheduler.monitor.enable", "true"),
        ("yarn.resourcemanager.monitor.capacity.preemption.monitoring_interval", "100"),
        ("yarn.resourcemanager.monitor.capacity.preemption.max_wait_before_kill", "100"),
        ("yarn.scheduler.capacity.root.queues", "default,other"),
        ("yarn.scheduler.capacity.root.default.capacity", "50"),
        ("yarn.scheduler.capacity.root.default.user-limit-factor", "2"),
        ("yarn.scheduler.capacity.root.other.capacity", "50"),
        ("yarn.scheduler.capacity.maximum-am-resource-percent", "1"),
    ];
    Full::start(Sandbox::new(), &keys).assert_preempted_from_the_old_job();
}

#[test]
fn fair_preempts_what_the_plugin_ranks_first() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "manager/fair-scheduler.xml",
        "<allocations>
          <queue name='default'/>
          <queue name='other'><fairSharePreemptionTimeout>0</fairSharePreemptionTimeout></queue>
        </allocations>",
    );
    let keys = [
        ("heddle.plugins.scheduler.use", "fair"),
        ("yarn.scheduler.fair.preemption", "true"),
        ("yarn.scheduler.fair.update-interval-ms", "100"),
        ("yarn.scheduler.fair.waitTimeBeforeKill", "100"),
    ];
    Full::start(sandbox, &keys).assert_preempted_from_the_old_job();
}

#[test]
fn a_node_that_shrinks_loses_what_the_plugin_ranks_first() {
    let full = Full::start(Sandbox::new(), &[("yarn.scheduler.capacity.maximum-am-resource-percent", "1")]);
    full.cluster
        .heddle(&["node", "resize", &full.agent.address, "--memory", "3g", "--overcommit-timeout", "0s"])
        .success();
    full.assert_the_old_job_lost_one();
}
