//! Spark, MapReduce and Flink, each as it is released.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use heddle_test_support::browser::Browser;
use heddle_test_support::http::get;
use heddle_test_support::isolation::{is_isolated, isolated, tool};
use heddle_test_support::{Process, Sandbox, fetch, fixture, source, succeed, text, until};

use crate::site::{QUICK_JVM, Site, WEB, assert_has};

pub const SUMS: &str = "[(0, 166833), (1, 166167), (2, 166500)]";

/// Submits `spark_sums.py` with these settings, each without its `spark.`.
pub fn spark_submit(site: &Site, mode: &str, settings: &[&str]) -> Process {
    site.launch(&mut spark_command(site, mode, "sums", settings))
}

pub fn spark_command(site: &Site, mode: &str, name: &str, settings: &[&str]) -> Command {
    let home = format!("{}/pyspark", tool("spark"));
    let python = Command::new("python3").args(["-c", "import sys; print(end=sys.executable)"]).output().unwrap().stdout;
    let mut command = site.client(format!("{home}/bin/spark-submit"));
    command.env("SPARK_HOME", &home).env("PYSPARK_PYTHON", String::from_utf8(python).unwrap());
    command.env("SPARK_SUBMIT_OPTS", QUICK_JVM).env("SPARK_LAUNCHER_OPTS", QUICK_JVM);
    command.args(["--master", "yarn", "--deploy-mode", mode, "--name", name]);
    let mut all = vec![
        format!("yarn.jars=local:{home}/jars/*"),
        format!("yarn.stagingDir=file://{}", site.sandbox.path("staging").display()),
        format!("local.dir={}", site.sandbox.path("tmp").display()),
    ];
    all.extend(["driver", "executor", "yarn.am"].map(|jvm| format!("{jvm}.extraJavaOptions={QUICK_JVM}")));
    let quick = ["driver.memory=512m", "executor.memory=512m", "yarn.maxAppAttempts=1", "yarn.report.interval=200ms"];
    all.extend(quick.iter().chain(settings).map(|&setting| setting.into()));
    all.iter().for_each(|setting| _ = command.arg("--conf").arg(format!("spark.{setting}")));
    command.arg(source("tests/hadoop/programs/spark_sums.py")).arg(site.sandbox.path(""));
    command
}

/// Lets `spark_sums.py` end, and asserts that it succeeds with the right answer.
#[track_caller]
pub fn assert_sums(site: &Site, job: Process) {
    site.sandbox.write("finish", "");
    site.finish(job).success();
    assert_eq!(site.await_lines("answer", 1), [SUMS]);
    assert_eq!(site.await_app("sums", "FINISHED")["final_status"], "SUCCEEDED");
    site.heddle(&["admin", "audit"]).success();
}

/// Builds one of `examples/plugins`, before the test loses its network, and gives the component's path.
fn example(name: &str) -> String {
    let dir = source("examples/plugins").join(name);
    if !is_isolated() {
        let (sandbox, path) = (Sandbox::new(), format!("{}:{}", fetch("languages", &[]), env::var("PATH").unwrap()));
        let mut build = sandbox.command(&["plugin", "build"]);
        succeed(build.arg(&dir).env("PATH", path).env("CARGO_TARGET_DIR", source("target/wasm")));
    }
    format!("{}/build/{name}.wasm", dir.display())
}

#[test]
fn spark_runs_in_cluster_mode_on_the_nodes_that_a_price_feed_allows_and_shows_its_page() {
    Browser::fetch();
    let price_feed = example("price-feed");
    isolated(&["spark"], || {
        let site = Site::start(&[("heddle.plugins.fit.price-feed.settings.max-price", "5")]);
        // With no plugin, the nodes take containers in turn, from the first.
        let [_dear, cheap @ ..] = ["dear", "cheap", "cheap"].map(|price| {
            site.add_agent(&[
                ("yarn.nodemanager.node-attributes.provider", "config"),
                (
                    "yarn.nodemanager.node-attributes.provider.configured-node-attributes",
                    &format!("type,STRING,{price}"),
                ),
            ])
        });
        site.heddle(&["plugin", "install", &price_feed]).success();
        site.sandbox.write("prices.txt", "cheap 1\ndear 9\n");
        site.heddle(&["plugin", "data", "set", "prices", "prices.txt"]).success();
        let job = spark_submit(&site, "cluster", &["executor.instances=2", "executor.memory=2g"]);
        site.await_lines("shuffled", 1);
        assert_eq!(
            BTreeSet::from_iter(site.running_containers().iter().map(|it| text(&it["node_id"]))),
            BTreeSet::from_iter(cheap.iter().map(|agent| agent.address.as_str()))
        );

        let app = site.await_app("sums", "RUNNING");
        let root = format!("/proxy/{}", text(&app["id"]));
        assert_eq!(get(&format!("{WEB}{root}/")).header("location"), Some(&*format!("{root}/jobs/")));
        assert_has(&get(&format!("{WEB}{root}/jobs/")).text(), &["Spark Jobs", &format!("{root}/static/")]);
        // Its own script fills this table, from its own REST routes.
        let browser = Browser::start(&site.sandbox);
        browser.open(&format!("{WEB}{root}/executors/"));
        browser.await_text("#active-executors-table tbody", "driver");
        assert_ne!(browser.eval("origin"), WEB);
        drop(browser);
        site.sandbox.write("reduce", "");
        assert_sums(&site, job);
    });
}

fn swap_to(site: &Site, scheduler: &str) {
    site.sandbox.write("manager/heddle.toml", format!("plugins.scheduler.use = {scheduler:?}"));
    until(&format!("{scheduler} serves"), || {
        let plugins = site.list(&["plugin", "list"]);
        plugins.iter().any(|it| it["kind"] == "scheduler" && it["name"] == scheduler && it["active"] == true)
    });
}

#[test]
fn spark_in_client_mode_allocates_dynamically_and_survives_a_killed_executor_and_scheduler_swaps() {
    isolated(&["spark"], || {
        let shuffle = format!(
            "exec java {QUICK_JVM} -cp '{}/pyspark/jars/*' org.apache.spark.deploy.ExternalShuffleService",
            tool("spark")
        );
        // Spark knows its executors' containers although a plugin has made them larger than it asked.
        let sandbox = Sandbox::new();
        sandbox.write("manager/plugins/roomy.wasm", fs::read(fixture("admission")).unwrap());
        let site = Site::start_in(sandbox, &[("heddle.plugins.admission.roomy.settings.ask-memory-mb", "1536")]);
        let _agent = site.add_agent(&[
            ("yarn.nodemanager.aux-services", "spark_shuffle"),
            ("heddle.aux-services.spark_shuffle.command", &shuffle),
        ]);
        let settings = [
            "ui.enabled=false",
            "shuffle.service.enabled=true",
            "dynamicAllocation.enabled=true",
            "dynamicAllocation.maxExecutors=1",
            "dynamicAllocation.executorIdleTimeout=2s",
            "yarn.scheduler.heartbeat.interval-ms=200",
        ];
        let job = spark_submit(&site, "client", &settings);
        site.await_lines("shuffled", 1);
        until("the idle executor is given back", || site.running_containers().len() == 1);

        swap_to(&site, "fair");
        site.sandbox.write("reduce", "");
        let second = site.await_lines("reduces", 1).remove(0);
        let executor = site.running_containers().into_iter().find(|container| container["id"] == *second).unwrap();
        assert_eq!(executor["size"]["memory_mb"], 1536);
        assert_has(text(&site.await_app("sums", "RUNNING")["amendments"][0]), &["roomy", "1536"]);
        swap_to(&site, "fifo");
        site.heddle(&["container", "signal", &second, "kill"]).success();
        let third = site.await_lines("reduces", 2).remove(1);
        swap_to(&site, "capacity");
        site.sandbox
            .write("manager/plugins/capacity.wasm", fs::read(source("plugins/dist/scheduler/capacity.wasm")).unwrap());
        until("the new scheduler serves", || {
            site.list(&["plugin", "list"])
                .iter()
                .any(|plugin| plugin["kind"] == "scheduler" && plugin["active"] == true && plugin["file"] != "")
        });
        assert_sums(&site, job);

        let maps = site.await_lines("maps", 4);
        assert_eq!(maps.len(), 4, "the service had the first executor's output, so no map ran twice");
        assert!(maps[0] < second && second < third, "{maps:?} {second} {third}");
    });
}

/// Starts HDFS, as the site's default file system.
fn start_hdfs(site: &Site) -> Process {
    let hdfs = site.launch(site.java("shaded").arg("Hdfs"));
    site.patiently("HDFS is ready", || hdfs.stdout().contains("ready").then_some(()));
    hdfs
}

#[test]
fn mapreduce_counts_words_on_hdfs_across_two_agents() {
    isolated(&["plain", "programs"], || {
        let sandbox = Sandbox::new();
        let (conf, files) = (sandbox.path("manager"), sandbox.path("hadoop"));
        let file_system = [("fs.defaultFS", "hdfs://localhost:8020"), ("hadoop.tmp.dir", files.to_str().unwrap())];
        sandbox.write_keys("manager/core-site.xml", &file_system);
        sandbox.write_keys("manager/hdfs-site.xml", &[("dfs.replication", "1")]);
        let (classpath, jvm) = (format!("{},{}/*", conf.display(), tool("plain")), format!("-Xmx400m {QUICK_JVM}"));
        // One task fits beside the AM, and one on the other agent.
        let mut keys = vec![
            ("mapreduce.framework.name", "yarn"),
            ("mapreduce.application.classpath", &classpath),
            ("yarn.app.mapreduce.am.command-opts", &jvm),
            ("yarn.app.mapreduce.am.resource.mb", "1024"),
            ("yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms", "100"),
            ("mapreduce.job.reduce.slowstart.completedmaps", "1"),
            ("mapreduce.am.max-attempts", "1"),
            ("mapreduce.map.speculative", "false"),
            ("mapreduce.reduce.speculative", "false"),
        ];
        keys.extend(["mapreduce.map.java.opts", "mapreduce.reduce.java.opts"].map(|key| (key, jvm.as_str())));
        keys.extend(["mapreduce.map.memory.mb", "mapreduce.reduce.memory.mb"].map(|key| (key, "3072")));
        sandbox.write_keys("manager/mapred-site.xml", &keys);
        for (name, words) in [("a", "to be or not to be"), ("b", "be quick"), ("c", "or not größe")] {
            sandbox.write(Path::new("input").join(name), words);
        }
        let shared = [("yarn.nodemanager.aux-services", "mapreduce_shuffle"), ("yarn.log-aggregation-enable", "true")];
        let site = Site::start_in(sandbox, &shared);
        let _hdfs = start_hdfs(&site);
        let agents = [(); 2].map(|()| site.add_agent(&file_system));

        let output = site.finish(site.launch(site.java("shaded").args(["WordCount", "input"]))).success();
        let counts = BTreeSet::from_iter(output.lines());
        assert_eq!(Vec::from_iter(counts), ["be\t3", "größe\t1", "not\t2", "or\t2", "quick\t1", "to\t2"]);
        let app = site.await_app("words", "FINISHED");
        assert_eq!(app["final_status"], "SUCCEEDED");

        // The AM lingers for its client, and its node's logs are gathered after that.
        until("the AM has gone", || site.running_containers().is_empty());
        let on_each = agents.each_ref().map(|agent| format!("on {}", agent.address.replace(':', "_")));
        let logs = site.patiently("both agents' logs are on HDFS", || {
            let logs = site.yarn(&format!("logs -applicationId {} -log_files_pattern syslog", text(&app["id"]))).stdout;
            on_each.iter().all(|node| logs.contains(node)).then_some(logs)
        });
        assert_eq!(logs.matches("Starting flush of map output").count(), 3, "{logs}");
        assert_eq!(logs.matches("about to shuffle output of map").count(), 6, "{logs}");
    });
}

#[test]
fn flink_finishes_a_job_in_application_mode() {
    isolated(&["shaded", "flink"], || {
        let (home, hadoop) = (format!("{}/pyflink", tool("flink")), tool("shaded"));
        let sandbox = Sandbox::new();
        let jars = ["hadoop-client-api", "hadoop-client-runtime", "commons-logging"].map(|name| {
            let mut jars = fs::read_dir(&hadoop).unwrap().map(|entry| entry.unwrap().path().display().to_string());
            jars.find(|jar| jar.contains(name)).unwrap()
        });
        let classpath = format!("{},{}", sandbox.path("manager").display(), jars.join(","));
        let site = Site::start_in(sandbox, &[("yarn.application.classpath", &classpath)]);
        let _agent = site.add_agent(&[]);

        let mut javac = site.client("javac");
        javac.args(["-proc:none", "-Xlint:all,-path", "-Werror", "-d", "classes", "-cp", &format!("{home}/lib/*")]);
        site.launch(javac.arg(source("tests/hadoop/programs/flink/Sums.java"))).wait().success();
        site.launch(site.client("jar").args(["-cfe", "sums.jar", "Sums", "-C", "classes", "."])).wait().success();

        let mut flink = site.client(format!("{home}/bin/flink"));
        flink.env("HADOOP_CLASSPATH", jars.join(":")).env("FLINK_LOG_DIR", site.sandbox.path("tmp"));
        flink.env("JVM_ARGS", QUICK_JVM).args(["run", "-t", "yarn-application", "-Dyarn.application.name=sums"]);
        flink.arg(format!("-Dyarn.staging-directory=file://{}", site.sandbox.path("staging").display()));
        flink.args(["jobmanager", "taskmanager"].map(|jvm| format!("-Denv.java.opts.{jvm}={QUICK_JVM}")));
        site.finish(site.launch(flink.arg("sums.jar").arg(site.sandbox.path("answer")))).success();
        assert_eq!(site.await_lines("answer", 1), ["[250000, 250500]"]);
        assert_eq!(site.await_app("sums", "FINISHED")["final_status"], "SUCCEEDED");
    });
}
