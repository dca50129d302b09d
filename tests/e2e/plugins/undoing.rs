//! What stays the site's under any scheduler, so that trying one can always be undone.

use std::fs;

use heddle_test_support::metrics::metric;
use heddle_test_support::{Keys, Output, Process, eventually, source, text, until};
use serde_json::Value;

use super::{Site, await_started, fixture, started};

/// There is no queue `default`. Only ann may use `prod`, and `dev` may have a third of the cluster.
const QUEUES: Keys = &[
    ("yarn.acl.enable", "true"),
    ("yarn.scheduler.capacity.root.queues", "prod,dev"),
    ("yarn.scheduler.capacity.root.acl_submit_applications", " "),
    ("yarn.scheduler.capacity.root.acl_administer_queue", " "),
    ("yarn.scheduler.capacity.root.prod.capacity", "75"),
    ("yarn.scheduler.capacity.root.prod.acl_submit_applications", "ann"),
    ("yarn.scheduler.capacity.root.dev.capacity", "25"),
    ("yarn.scheduler.capacity.root.dev.maximum-capacity", "34"),
    ("yarn.scheduler.capacity.root.dev.maximum-allocation-mb", "2048"),
    ("yarn.scheduler.capacity.root.dev.user-limit-factor", "4"),
    ("yarn.scheduler.capacity.root.dev.acl_submit_applications", "*"),
    ("yarn.scheduler.capacity.maximum-am-resource-percent", "1"),
];

/// As the first release's template, it knows one queue, `root.default`, which is open to all.
pub(super) fn first_release_scheduler() -> Vec<u8> {
    fs::read(source("tests/plugins/abi/1.0/scheduler.wasm")).unwrap()
}

impl Site {
    pub(super) fn spawn_by(&self, user: &str, args: &[&str]) -> Process {
        Process::spawn(&self.cluster.sandbox, self.cluster.command(args).env("HADOOP_USER_NAME", user))
    }

    fn by(&self, user: &str, args: &[&str]) -> Output {
        self.spawn_by(user, args).wait()
    }

    /// As [`Site::job`], by a user and with more options.
    pub(super) fn job_by(&self, user: &str, options: &[&str], name: &str, tasks: usize) -> Process {
        let script = format!("echo started; {}", self.cluster.sandbox.wait_for(&format!("{name}.go")));
        let rest = ["--name", name, "-n", &tasks.to_string(), "sh", "-c", &script];
        self.spawn_by(user, &[&["run"], options, &rest].concat())
    }

    /// Empty while none serves.
    pub(super) fn scheduler_in_force(&self) -> String {
        let mut plugins = self.cluster.list(&["plugin", "list"]).into_iter();
        let scheduler = plugins.find(|it| it["kind"] == "scheduler" && it["active"] == true);
        scheduler.map(|it| text(&it["name"]).to_owned()).unwrap_or_default()
    }

    pub(super) fn await_cause(&self, name: &str, cause: &str) -> Value {
        let id = self.cluster.await_app(name, "RUNNING")["id"].clone();
        eventually(&format!("{name} waits for {cause}"), || {
            Some(self.cluster.json(&["why", text(&id)])).filter(|why| why["cause"] == cause)
        })
    }
}

#[test]
fn a_job_sits_in_the_sites_queue_and_can_be_moved_and_its_scheduler_rolled_back() {
    let site = Site::start(QUEUES);
    for scheduler in [first_release_scheduler(), fixture("scheduler")] {
        site.upload(&["install"], "mine", &scheduler).success();
    }
    let job = site.job_by("ann", &["--queue", "prod"], "job", 2);
    await_started(&job, 2);
    let app = site.cluster.await_app("job", "RUNNING");
    assert_eq!(app["queue"], "root.prod");

    site.cluster.heddle(&["plugin", "rollback", "mine"]).success();
    assert_eq!(site.scheduler_in_force(), "mine");
    site.by("ann", &["app", "move", text(&app["id"]), "dev"]).success();
    assert_eq!(site.cluster.await_app("job", "RUNNING")["queue"], "root.dev");
    assert!(site.by("ann", &["app", "move", text(&app["id"]), "default"]).refusal().contains("no queue named"));

    site.cluster.heddle(&["plugin", "rollback", "mine"]).success();
    assert_eq!(site.scheduler_in_force(), "capacity");
    site.finish("job", job, 2);
}

#[test]
fn the_bundled_scheduler_stands_in_at_a_site_with_no_default_queue() {
    let site = Site::start(&[QUEUES, &[("heddle.plugins.scheduler.mine.settings.trap-on-tag", "poison")]].concat());
    site.upload(&["install"], "mine", &fixture("scheduler")).success();
    let job = site.job_by("ann", &["--queue", "prod"], "job", 2);
    await_started(&job, 2);
    site.by("ann", &["run", "--queue", "prod", "--tag", "poison", "true"]).success();
    assert_eq!(site.scheduler_in_force(), "capacity");
    site.finish("job", job, 2);
}

#[test]
fn the_sites_acls_mappings_and_maximums_hold_under_a_scheduler_that_knows_none() {
    let mappings = ("yarn.scheduler.capacity.queue-mappings", "u:carol:dev");
    let site = Site::start(&[QUEUES, &[mappings, ("heddle.plugins.scheduler.mine.watchdog-ms", "200")]].concat());
    let figures = || ["guaranteed", "maximum"].map(|name| queue_metric(&site, name));
    for scheduler in [first_release_scheduler(), fixture("scheduler")] {
        let before = (site.cluster.json(&["queue", "list"]), figures());
        let said = site.upload(&["install"], "mine", &scheduler);
        assert!(said.code == 0 && said.stderr.contains("queues, ACLs, mappings and maximums still hold"), "{said:?}");
        assert_eq!((site.cluster.json(&["queue", "list"]), figures()), before);

        assert!(site.by("bob", &["run", "--queue", "prod", "true"]).refusal().contains("root.prod"));
        let too_large = site.by("bob", &["run", "--queue", "dev", "--memory", "3G", "true"]);
        assert!(too_large.code != 0 && too_large.stderr.contains("maximum allocation"), "{too_large:?}");

        let job = site.job_by("carol", &[], "job", 6);
        await_started(&job, 4);
        assert!(text(&site.await_cause("job", "queue-maximum")["message"]).contains("root.dev"));
        assert_eq!([queue_metric(&site, "allocated"), queue_metric(&site, "pending")], [4.0, 2.0]);
        // The rest of the cluster is still on offer, and the watchdog takes the wait for no neglect.
        site.by("ann", &["run", "--queue", "prod", "-n", "8", "sleep", "0.5"]).success();
        assert_eq!((started(&job.stdout()), &*site.scheduler_in_force()), (4, "mine"));
        site.finish("job", job, 6);
        fs::remove_file(site.cluster.sandbox.path("job.go")).unwrap();
        until("its containers have gone", || queue_metric(&site, "allocated") == 0.0);
    }
}

fn queue_metric(site: &Site, name: &str) -> f64 {
    metric(&site.cluster.manager, &format!("heddle_queue_{name} queue=root.dev resource=vcores"))
}

#[test]
fn the_queues_of_a_fair_site_hold_too() {
    let sandbox = heddle_test_support::Sandbox::new();
    let queues = r#"<allocations><queue name="root"><aclSubmitApps> </aclSubmitApps>
        <aclAdministerApps> </aclAdministerApps><queue name="small"><aclSubmitApps>ann</aclSubmitApps>
        <maxResources>2048 mb, 2 vcores</maxResources></queue></queue></allocations>"#;
    sandbox.write("manager/fair-scheduler.xml", queues);
    let class = "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler";
    let cluster = heddle_test_support::Cluster::start_in(sandbox, &[("yarn.resourcemanager.scheduler.class", class)]);
    let site = Site { agents: [(); 3].map(|()| cluster.add_agent(&[])), cluster };
    site.upload(&["install"], "mine", &first_release_scheduler()).success();

    assert!(site.by("bob", &["run", "--queue", "small", "true"]).refusal().contains("root.small"));
    let job = site.job_by("ann", &["--queue", "small"], "job", 3);
    await_started(&job, 2);
    site.await_cause("job", "queue-maximum");
    site.cluster.heddle(&["plugin", "rollback", "mine"]).success();
    assert_eq!(site.scheduler_in_force(), "fair");
    site.finish("job", job, 3);
}

#[test]
fn an_install_first_says_what_will_change() {
    let site = Site::start(&[
        ("yarn.scheduler.capacity.root.default.user-limit-factor", "0.5"),
        ("heddle.plugins.fit.closed.settings.veto-all", "true"),
    ]);
    let job = site.job("job", 10);
    await_started(&job, 6);
    site.await_cause("job", "user-limit");
    let waiting = 10 - site.cluster.await_app("job", "RUNNING")["containers"].as_u64().unwrap();

    let said = site.upload(&["install", "--dry-run"], "mine", &fixture("scheduler")).success();
    assert!(said.contains(&format!("at once grant {waiting} containers")) && said.contains("user limits"), "{said}");
    let said = site.upload(&["install", "--dry-run"], "closed", &fixture("fit")).success();
    assert!(said.contains(&format!("the nodes of {} running containers", 10 - waiting)), "{said}");
    assert!(said.contains("every node for 1 waiting application"), "{said}");
    assert_eq!(site.scheduler_in_force(), "capacity");
    site.finish("job", job, 10);
}

#[test]
fn a_rollback_is_not_refused_over_the_config_or_the_plugins_folder() {
    let site = Site::start(&[]);
    site.upload(&["install"], "mine", &fixture("scheduler")).success();
    site.cluster.sandbox.write("manager/heddle.toml", "plugins.scheduler.use = 'mine'");
    site.cluster.heddle(&["queue", "refresh"]).success();
    site.drop_file(&site.cluster.manager, "broken", b"no plugin");

    let rollback = site.cluster.heddle(&["plugin", "rollback", "mine"]);
    assert!(rollback.code == 0 && rollback.stderr.contains("heddle.plugins.scheduler.use"), "{rollback:?}");
    assert_eq!(site.scheduler_in_force(), "capacity");
    site.cluster.heddle(&["run", "true"]).success();
}
