//! Which executor a node has, and whom its containers run as.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;

use heddle_proto::v1;
use heddle_test_support::agent::stand::{Stand, assert_exit};
use heddle_test_support::{Cluster, Daemon, Keys, Output, Process, eventually, source, until};

use crate::needs::{agent_of_nobody, claim, privileged, sh, start_with};

const CLASS_KEY: &str = "yarn.nodemanager.container-executor.class";
const LINUX_CLASS: (&str, &str) = (CLASS_KEY, "org.apache.hadoop.yarn.server.nodemanager.LinuxContainerExecutor");
const DEFAULT_CLASS: (&str, &str) = (CLASS_KEY, "org.apache.hadoop.yarn.server.nodemanager.DefaultContainerExecutor");
const USE_KEY: &str = "heddle.plugins.executor.use";
const LIMIT_USERS_KEY: &str = "yarn.nodemanager.linux-container-executor.nonsecure-mode.limit-users";
const TRUSTED: (&str, &str) = ("heddle.security.allow-insecure", "true");
const LISTED: (&str, &str) = ("heddle.security.users", "daemon,games");
const SYSTEM_USERS: (&str, &str) = ("yarn.nodemanager.linux-container-executor.allowed.system.users", "daemon,root");
const ANY_DISK: (&str, &str) = ("yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage", "100");

/// Whom a container of `submitter` runs as and whether it has a cgroup, or why it was refused.
async fn identity(stand: &Stand, submitter: &str, number: u32) -> String {
    let line = "id -un; if grep -q /container_ /proc/self/cgroup; then echo in a cgroup; fi";
    let (exit, output) = stand.run_as(claim(stand, submitter, number, 64), sh(line)).await;
    if exit == v1::Exit::default() { output.trim().replace('\n', " ") } else { exit.diagnostics }
}

/// Returns once the agent has logged `text` one more time.
fn change_folder(stand: &Stand, text: &str, change: impl FnOnce()) {
    let count = || stand.agent.as_ref().unwrap().stderr().matches(text).count();
    let before = count();
    change();
    until(text, || count() > before);
}

/// An executor that needs no grant, and so names no user.
fn plain_plugin() -> Vec<u8> {
    fs::read(source("plugins/dist/executor/default.wasm")).unwrap()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_container_runs_as_root_only_on_a_cluster_that_is_roots_alone() {
    let cases: [(&str, Keys, &str, &str); 9] = [
        ("root's own", &[], "daemon", "root"),
        ("a trusted network", &[TRUSTED], "root", "nobody in a cgroup"),
        ("listed users", &[LISTED, SYSTEM_USERS], "daemon", "daemon in a cgroup"),
        ("root among them", &[LISTED, SYSTEM_USERS], "root", "Running as root is not allowed"),
        ("default by Heddle's key", &[TRUSTED, (USE_KEY, "default")], "root", "nobody"),
        ("default by YARN's", &[LISTED, SYSTEM_USERS, DEFAULT_CLASS], "daemon", "daemon"),
        ("a plugin of the operator's", &[TRUSTED, (USE_KEY, "plain")], "root", "nobody"),
        ("YARN limits users by default", &[LINUX_CLASS, SYSTEM_USERS], "daemon", "nobody in a cgroup"),
        (
            "unless told not to",
            &[LINUX_CLASS, SYSTEM_USERS, (LIMIT_USERS_KEY, "false")],
            "daemon",
            "daemon in a cgroup",
        ),
    ];
    for (case, keys, submitter, expected) in cases {
        let Some(mut stand) = privileged().await else { return };
        if keys.contains(&(USE_KEY, "plain")) {
            stand.sandbox.write("conf/plugins/plain.wasm", plain_plugin());
        }
        stand.next_agent(keys);
        assert_eq!(identity(&stand, submitter, 2).await, expected, "{case}");

        if case == "a trusted network" {
            let other = ("yarn.nodemanager.linux-container-executor.min.user.id", "999");
            change_folder(&stand, "is in force", || stand.write_keys(&[other]));
            assert_eq!(identity(&stand, submitter, 3).await, expected, "its port stays open until it starts again");
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_root_agent_gives_no_root_to_a_manager_that_others_can_reach() {
    let Some(Stand { sandbox, .. }) = privileged().await else { return };
    let cluster = Cluster::start_in(sandbox, &[TRUSTED]);
    let _agent = cluster.add_agent(&[]);
    assert!(cluster.heddle(&["run", "--", "id", "-un"]).success().ends_with("nobody\n"));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_new_plugin_does_not_replace_the_executor_that_the_config_chose() {
    for key in [LINUX_CLASS, TRUSTED] {
        let Some(mut stand) = privileged().await else { return };
        stand.next_agent(&[key]);
        for (number, name, logged) in [(2, "plain", "is in force"), (3, "linux", "must run containers as their users")]
        {
            change_folder(&stand, logged, || {
                _ = stand.sandbox.write(format!("conf/plugins/{name}.wasm"), plain_plugin())
            });
            assert_eq!(identity(&stand, "alice", number).await, "nobody in a cgroup", "{key:?}, {name}");
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn an_executor_class_or_a_runtime_that_heddle_does_not_know_is_refused() {
    let stand = Stand::without_agent().await;
    for (key, value, cause) in [
        (CLASS_KEY, "com.example.SiteExecutor", "Heddle does not know this class"),
        (CLASS_KEY, "com.example.LinuxContainerExecutor", "Heddle does not know this class"),
        ("yarn.nodemanager.runtime.linux.allowed-runtimes", "default,jail", "Heddle has no runtime \"jail\""),
    ] {
        stand.write_keys(&[(key, value)]);
        for Output { code, stdout, stderr } in
            [stand.spawn_agent("data").wait(), stand.sandbox.heddle(&["config", "check", "conf"])]
        {
            let said = stdout + &stderr;
            assert!(code == 1 && said.contains(&format!("{key}: {cause}")), "{value}: {code}, {said}");
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn an_agent_that_cannot_keep_users_apart_starts_only_if_it_is_told_to() {
    let Some(stand) = privileged().await else { return };
    let refused = agent_of_nobody(&stand, &[LISTED]).wait();
    assert!(refused.code == 1 && refused.stderr.contains("run it as root, or set this key to"), "{refused:?}");

    let verdicts = [0, 65534].map(|uid| {
        let mut check = stand.sandbox.program(stand.sandbox.path("heddle"));
        Process::spawn(&stand.sandbox, check.uid(uid).args(["config", "check", "conf"])).wait().success()
    });
    assert!(verdicts[0] == verdicts[1] && verdicts[0].contains("does not run as root will not start"), "{verdicts:#?}");

    let cases: [Keys; 3] = [&[LISTED, (USE_KEY, "default")], &[LISTED, DEFAULT_CLASS], &[TRUSTED]];
    for (index, keys) in cases.into_iter().enumerate() {
        let _agent = agent_of_nobody(&stand, keys);
        let report = stand.registration(index);
        assert_eq!(report.report.unwrap().unhealthy, None, "{keys:?}");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn container_executor_cfg_says_who_may_run_containers() {
    let Some(mut stand) = privileged().await else { return };
    let write = |stand: &Stand, text: &str| _ = stand.sandbox.write("conf/container-executor.cfg", text);
    write(&stand, "banned.users=nobody\nallowed.system.users=daemon,bin,root\nmin.user.id=5#games and above\n");
    stand.next_agent(&[LINUX_CLASS, (LIMIT_USERS_KEY, "false"), ("heddle.plugins.executor.allow", "wasi")]);
    for (submitter, expected) in [
        ("nobody", "Requested user nobody is banned"),
        ("daemon", "daemon in a cgroup"),
        ("bin", "bin in a cgroup"),
        ("sys", "below the minimum allowed, 5"),
        ("games", "games in a cgroup"),
        ("root", "Running as root is not allowed"),
    ] {
        let outcome = identity(&stand, submitter, 2).await;
        assert!(outcome.contains(expected), "{submitter}: {outcome}");
    }
    let component = v1::Launch { executor: "wasi".into(), ..sh("") };
    assert_exit(&stand.run_as(claim(&stand, "nobody", 3, 64), component).await.0, -1000, "is banned");

    change_folder(&stand, "is in force", || write(&stand, "banned.users=#the default\nallowed.system.users=bin\n"));
    assert_eq!(identity(&stand, "nobody", 4).await, "nobody in a cgroup");
    assert!(identity(&stand, "bin", 4).await.contains("is banned"));

    change_folder(&stand, "stay as they were", || write(&stand, "min.user.id=1000\nbaned.users=nobody\n"));
    let checked = stand.sandbox.heddle(&["config", "check", "conf"]);
    assert!(checked.code == 1 && checked.stdout.contains("container-executor.cfg:2: baned.users: "), "{checked:?}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_container_gets_nothing_that_only_the_agent_can_read() {
    let Some(mut stand) = privileged().await else { return };
    stand.next_agent(&[LINUX_CLASS]);
    let secret = stand.sandbox.write("open/secret", "hidden");
    fs::set_permissions(&secret, Permissions::from_mode(0o600)).unwrap();
    fs::set_permissions(secret.parent().unwrap(), Permissions::from_mode(0o777)).unwrap();

    // The agent's own variables hold the same word, and the end of `stderr` goes into the diagnostics.
    let line = format!("env; cat /proc/$PPID/environ; mv -f {} $LOG_DIRS/stderr && exit 3", secret.display());
    let env = [("MALLOC_ARENA_MAX".into(), "$AGENTS_SECRET".into())].into();
    let (exit, output) = stand.run_as(claim(&stand, "alice", 2, 64), v1::Launch { env, ..sh(&line) }).await;
    assert!(exit.status == 3 && !exit.diagnostics.contains("hidden"), "{exit:?}");
    assert!(output.contains("TZ=Etc/Agent") && !output.contains("hidden"), "{output}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn with_credentials_containers_can_read_neither_the_hosts_key_nor_each_others_files() {
    let Some(Stand { sandbox, .. }) = privileged().await else { return };
    let issue = "admin credentials keys --host 127.0.0.1,localhost --user daemon --user nobody";
    sandbox.heddle(&Vec::from_iter(issue.split(' '))).success();
    let credentials = ("heddle.security.credentials", "../keys/hosts/127.0.0.1");
    let (key, cluster) = (sandbox.path("keys/hosts/127.0.0.1/key.pem"), Cluster::start_in(sandbox, &[credentials]));
    let run = |user: &str, line: &str| {
        let mut command = cluster.command(&["run", "--", "sh", "-c", line]);
        Process::spawn(&cluster.sandbox, command.env("HEDDLE_CREDENTIALS", format!("keys/users/{user}")))
    };

    // An agent asks no KDC anything.
    let realm = cluster.sandbox.write("krb5.conf", "[libdefaults]\ndefault_realm = EXAMPLE.TEST\n");
    let kerberos = [("hadoop.security.authentication", "kerberos"), (LIMIT_USERS_KEY, "true")];
    for (name, more) in [("plain", &[][..]), ("kerberos", &kerberos)] {
        let keys = [&[credentials, SYSTEM_USERS, ANY_DISK], more].concat();
        cluster.sandbox.write_keys(format!("{name}/yarn-site.xml"), &keys);
        let (conf, data) = (cluster.sandbox.path(name), cluster.sandbox.path(format!("{name}.data")));
        let mut command = cluster.command(&["agent"]);
        command.env("KRB5_CONFIG", &realm);
        let agent = Daemon::start(&cluster.sandbox, command, conf, data);
        let done = format!("{name}.done");
        let first = run(
            "daemon",
            &format!("echo > own; id -un; echo $PWD/own $LOG_DIRS/stdout end; {}", cluster.sandbox.wait_for(&done)),
        );
        let output = eventually("the first job runs", || Some(first.stdout()).filter(|it| it.contains(" end\n")));
        assert!(output.contains("daemon\n"), "{name}: {output}");

        let theirs: Vec<_> = output.split_whitespace().filter(|word| word.starts_with('/')).collect();
        let state = fs::read_dir(agent.data.join("state/applications")).unwrap().next().unwrap().unwrap().path();
        let files = format!("{} {} {} /etc/passwd", theirs.join(" "), state.display(), key.display());
        let snoop = format!("for f in {files}; do cat $f >/dev/null 2>&1 && printf y || printf n; done; echo");
        assert!(run("nobody", &snoop).wait().success().contains("nnnny\n"), "{name}");
        cluster.sandbox.write(done, "");
        first.wait().success();
    }

    let agent = cluster.start_agent("last", &[credentials]);
    for path in key.ancestors().take(4) {
        fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
    }
    let refused = run("nobody", "true").wait();
    assert!(refused.code != 0 && refused.stderr.contains("could read the node's secret"), "{refused:?}");
    drop(agent);
    let refused = cluster.heddle(&["agent", "--conf", "last", "--data", "last.data"]);
    assert!(refused.code == 1 && refused.stderr.contains("run `chmod o-r"), "{refused:?}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_launch_plugins_wrapper_runs_as_the_user_in_the_cgroup() {
    let Some(mut stand) = privileged().await else { return };
    let wrapper = stand.sandbox.write("wrapper", "id -un; grep -q $CONTAINER_ID /proc/self/cgroup && exec \"$@\"");
    stand.sandbox.write("conf/plugins/site.wasm", fs::read(heddle_test_support::fixture("launch")).unwrap());
    let words = format!("/bin/sh {}", wrapper.display());
    let keys =
        [("heddle.plugins.launch.site.grants", "wrap:/bin/sh"), ("heddle.plugins.launch.site.settings.wrap", &words)];
    start_with(&mut stand, "linux", &keys);
    assert_eq!(stand.run_as(claim(&stand, "nobody", 2, 64), sh("echo job")).await.1, "nobody\njob\n");
}
