//! The `oci` executor, with real runtimes and a real registry.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use heddle_proto::v1;
use heddle_proto::v1::local_resource::{Kind, Visibility};
use heddle_test_support::agent::sources::{gzip, local, tar, with};
use heddle_test_support::agent::stand::{Stand, argv, assert_exit, id_in};
use heddle_test_support::{Keys, Process, Sandbox, eventually, fixture, succeed, until};
use heddle_token::{Credentials, NamedToken};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::needs::{HOG, cgroup_version, claim, fetched, libraries, privileged, sh, start_with};

const APPLETS: [&str; 13] =
    ["sh", "cat", "dd", "echo", "find", "grep", "hostname", "id", "ls", "sleep", "touch", "true", "unshare"];

/// Of `tester:secret`, as the registry and as `docker login` keep it.
const PASSWORD_HASH: &str = "tester:$2b$04$LEjjkEIBe3I4zcq4P9qKAeetOQCeO4NBEge0fedwYUMi3o8OiFkx6\n";
const LOGIN: &str = "dGVzdGVyOnNlY3JldA==";

pub fn write_rootfs(sandbox: &Sandbox) -> PathBuf {
    let bin = sandbox.path("images/rootfs/bin");
    fs::create_dir_all(&bin).unwrap();
    let tools = fetched("containers");
    fs::copy(
        ["bin", "usr/bin"].map(|dir| tools.join(dir).join("busybox")).iter().find(|it| it.exists()).unwrap(),
        bin.join("busybox"),
    )
    .unwrap();
    APPLETS.iter().for_each(|name| symlink("busybox", bin.join(name)).unwrap());
    sandbox.path("images/rootfs")
}

/// An image of three layers, tagged `v1`. Gives the path of its last layer too.
fn write_layout(sandbox: &Sandbox) -> (PathBuf, PathBuf) {
    let digest = |bytes: &[u8]| format!("{:x}", Sha256::digest(bytes));
    let blob = |kind: &str, bytes: &[u8]| {
        sandbox.write(format!("images/layout/blobs/sha256/{}", digest(bytes)), bytes);
        json!({"mediaType": format!("application/vnd.oci.image.{kind}"), "digest": format!("sha256:{}", digest(bytes)), "size": bytes.len()})
    };
    let mut base = tar::Builder::new(Vec::new());
    base.follow_symlinks(false);
    base.append_dir_all(".", write_rootfs(sandbox)).unwrap();
    let layers = [
        base.into_inner().unwrap(),
        tar(&[("data/gone", ""), ("data/kept", ""), ("data/old/hidden", "")]),
        tar(&[("data/.wh.gone", ""), ("data/old/new", ""), ("data/old/.wh..wh..opq", "")]),
    ];
    let config = json!({
        "architecture": if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" },
        "os": "linux",
        "config": {"Env": ["PATH=/bin", "FROM_IMAGE=image", "OVERRIDDEN=image"], "Entrypoint": ["echo", "entry"], "Cmd": ["unused"]},
        "rootfs": {"type": "layers", "diff_ids": layers.iter().map(|it| format!("sha256:{}", digest(it))).collect::<Vec<_>>()},
    });
    let packed: Vec<Value> = layers.iter().map(|layer| blob("layer.v1.tar+gzip", &gzip(layer))).collect();
    let manifest =
        json!({"schemaVersion": 2, "config": blob("config.v1+json", config.to_string().as_bytes()), "layers": packed});
    let mut listed = blob("manifest.v1+json", manifest.to_string().as_bytes());
    listed["annotations"] = json!({"org.opencontainers.image.ref.name": "v1"});
    sandbox.write("images/layout/index.json", json!({"schemaVersion": 2, "manifests": [listed]}).to_string());
    sandbox.write("images/layout/oci-layout", r#"{"imageLayoutVersion": "1.0.0"}"#);
    sandbox.write("images/layout/manifest", manifest.to_string());
    (sandbox.path("images/layout"), sandbox.path(format!("images/layout/blobs/sha256/{}", digest(&gzip(&layers[2])))))
}

/// Starts an agent that runs images with the fetched runtime of this name.
pub fn start(stand: &mut Stand, runtime: &str, keys: Keys) {
    start_executor(stand, "oci", runtime, keys);
}

fn start_executor(stand: &mut Stand, executor: &str, runtime: &str, keys: Keys) {
    let tools = fetched("containers");
    let program =
        ["usr/bin", "usr/sbin"].map(|dir| tools.join(dir).join(runtime)).into_iter().find(|it| it.is_file()).unwrap();
    let script = format!("#!/bin/sh\nLD_LIBRARY_PATH={} exec {} \"$@\"\n", libraries(&tools), program.display());
    let wrapper = stand.sandbox.write(runtime, script);
    fs::set_permissions(&wrapper, fs::Permissions::from_mode(0o755)).unwrap();
    let images = stand.sandbox.path("images");
    let own = [
        ("heddle.agent.oci.runtime", wrapper.to_str().unwrap()),
        ("yarn.nodemanager.runtime.linux.docker.allowed.image-dirs", images.to_str().unwrap()),
    ];
    start_with(stand, executor, &[&own, keys].concat());
}

pub fn in_image(image: &str, more: Keys, launch: v1::Launch) -> v1::Launch {
    let own = more
        .iter()
        .chain(&[("IMAGE", image)])
        .map(|(name, value)| (format!("YARN_CONTAINER_RUNTIME_DOCKER_{name}"), value.to_string()))
        .collect::<Vec<_>>();
    let usual = [("YARN_CONTAINER_RUNTIME_TYPE", "docker"), ("OVERRIDDEN", "job")]
        .map(|(name, value)| (name.into(), value.into()));
    v1::Launch { env: own.into_iter().chain(usual).collect(), ..launch }
}

/// crun refuses a machine that mixes the two versions of cgroups.
pub fn runtimes() -> &'static [&'static str] {
    if cgroup_version() == Some(2) { &["crun", "runc"] } else { &["runc"] }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_launch_plugins_changes_are_inside_the_image_and_made_as_its_user() {
    let Some(mut stand) = privileged().await else { return };
    let image = format!("oci:{}:v1", write_layout(&stand.sandbox).0.display());
    let script =
        "#!/bin/sh\necho $(id -un) $$ $(hostname) $PATH ${FROM_IMAGE-unset}; touch /tools/new || exec \"$@\"\n";
    let wrapper = stand.sandbox.write("tools/wrapper", script);
    for path in [&wrapper, &stand.sandbox.path("tools")] {
        fs::set_permissions(path, fs::Permissions::from_mode(0o777)).unwrap();
    }
    stand.sandbox.write("conf/plugins/site.wasm", fs::read(fixture("launch")).unwrap());
    let mount = format!("{}:/tools", stand.sandbox.path("tools").display());
    let keys = [
        ("heddle.plugins.launch.site.grants", "wrap:*,mount-ro:*"),
        ("heddle.plugins.launch.site.settings.mount", &mount),
        ("heddle.plugins.launch.site.settings.wrap", "/tools/wrapper"),
        ("heddle.plugins.launch.site.settings.set-env", "PATH=/tools:/bin"),
        ("heddle.plugins.launch.site.settings.unset-env", "FROM_IMAGE"),
    ];
    start(&mut stand, runtimes()[0], &keys);

    let run = async |number, (name, value)| {
        let launch = in_image(&image, &[("CONTAINER_HOSTNAME", "inside"), (name, value)], argv(&["echo", "job"]));
        stand.run_as(claim(&stand, "nobody", number, 128), launch).await
    };
    for (number, has_entry_point, printed) in [(2, "false", "job"), (3, "true", "entry echo job")] {
        let expected = format!("nobody 1 inside /tools:/bin unset\n{printed}\n");
        assert_eq!(run(number, ("RUN_OVERRIDE_DISABLE", has_entry_point)).await, (v1::Exit::default(), expected));
    }
    assert_exit(&run(4, ("TMPFS_MOUNTS", "/tools/own")).await.0, -1000, "would cover all or part of \"/tools/own\"");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn local_images_run_as_the_user_with_only_what_is_allowed() {
    for runtime in runtimes() {
        let Some(mut stand) = privileged().await else { return };
        let (layout, last_layer) = write_layout(&stand.sandbox);
        let [readable, writable] =
            ["readable", "writable"].map(|name| stand.sandbox.write(format!("{name}/file"), name).with_file_name(""));
        fs::set_permissions(&writable, fs::Permissions::from_mode(0o777)).unwrap();
        fs::set_permissions(&readable, fs::Permissions::from_mode(0o777)).unwrap();
        for dir in ["readable/shut", "images/shut"] {
            stand.sandbox.write(format!("{dir}/inner/file"), "another user's");
            fs::set_permissions(stand.sandbox.path(dir), fs::Permissions::from_mode(0o700)).unwrap();
        }
        symlink(stand.sandbox.path("conf"), readable.join("link")).unwrap();
        let [readable, writable] = [&readable, &writable].map(|dir| dir.to_str().unwrap());
        let (closed, device) =
            (stand.sandbox.path("conf").display().to_string(), stand.sandbox.path("zeros").display().to_string());
        succeed(std::process::Command::new("mknod").args([&device, "c", "1", "5"]));
        let untrusted = serve_with_tokens(layout.clone());
        let keys = [
            ("yarn.nodemanager.runtime.linux.docker.allowed.ro-mounts", readable),
            ("yarn.nodemanager.runtime.linux.docker.allowed.rw-mounts", writable),
            ("heddle.agent.devices.zeros.variable", "ZEROS"),
            ("heddle.agent.devices.zeros.files", &device),
            ("yarn.nodemanager.recovery.enabled", "true"),
        ];
        start(&mut stand, runtime, &keys);
        let (image, mut number) = (format!("oci:{}:v1", layout.display()), 1);
        let mut run = async |memory_mb, launch| {
            number += 1;
            stand.run_as(claim(&stand, "nobody", number, memory_mb), launch).await
        };

        let mounts = format!("{readable}:/ro:ro,{writable}:/rw,x:/x:ro");
        let more = [
            ("MOUNTS", &*mounts),
            ("TMPFS_MOUNTS", "/scratch"),
            ("CONTAINER_HOSTNAME", "inside"),
            ("CONTAINER_NETWORK", "none"),
        ];
        let line = format!(
            "id -un; hostname; echo $$ $FROM_IMAGE $OVERRIDDEN $PATH; find /data -type f | grep -c . ; cat /data/kept /data/old/new /ro/file x /x; \
             touch own /rw/new /scratch/new /bin/new $LOG_DIRS/new && echo; touch /ro/new || ls /sys/class/net; grep CapBnd /proc/self/status; \
             ls {device} || ls {closed} || exit 3"
        );
        let resource = local(&stand.sandbox.write("resource", "+x"), Kind::File, Visibility::Private);
        let (exit, output) = run(128, with(in_image(&image, &more, sh(&line)), &[("x", &resource)])).await;
        assert_eq!(
            (exit.status, &*output),
            (3, "nobody\ninside\n1 image job /bin\n2\nreadable+x+x\nlo\nCapBnd:\t0000000000000000\n"),
            "{runtime}: {exit:?}"
        );
        assert!(Path::new(writable).join("new").exists());

        let rootfs = format!("rootfs:{}", stand.sandbox.path("images/rootfs").display());
        assert_eq!(run(128, in_image(&rootfs, &[], argv(&["/bin/echo", "plain"]))).await.1, "plain\n");
        assert_eq!(run(128, in_image(&image, &[], sh("ls /bin/new || echo fresh"))).await.1, "fresh\n");
        assert_eq!(run(128, in_image(&image, &[("RUN_OVERRIDE_DISABLE", "true")], argv(&["a"]))).await.1, "entry a\n");
        let filtered = sh("grep Seccomp: /proc/self/status; unshare -U true 2>&1 | grep -o 'not permitted'");
        assert_eq!(run(128, in_image(&image, &[], filtered)).await.1, "Seccomp:\t2\nnot permitted\n", "{runtime}");
        assert_exit(&run(64, in_image(&image, &[], sh(&format!("exec {HOG}")))).await.0, -104, " MB of 64 MB");
        assert_exit(&run(128, in_image(&image, &[], argv(&["absent"]))).await.0, -1000, "absent");
        for (image, (name, value), cause) in [
            (&*image, ("MOUNTS", &*format!("{closed}:/host:ro")), "the grant \"mount-ro:"),
            (&image, ("MOUNTS", &format!("{readable}:/ro:rw")), "the grant \"mount-rw:"),
            (&image, ("MOUNTS", &format!("{readable}link:/ro:ro")), "the grant \"mount-ro:"),
            (&image, ("MOUNTS", &format!("{readable}shut/inner:/ro:ro")), "its user cannot reach"),
            (&rootfs.replace("images/rootfs", "images/shut/inner"), ("MOUNTS", ""), "its user cannot reach"),
            (&image, ("CONTAINER_RUNTIME", "runsc"), "cannot be \"runsc\""),
            (&image, ("RUN_PRIVILEGED_CONTAINER", "true"), "cannot be \"true\""),
            (&format!("rootfs:{closed}"), ("MOUNTS", ""), "the grant \"image:"),
            (&format!("{untrusted}/a"), ("MOUNTS", ""), "the grant \"registry:"),
            (&image.replace(":v1", ":v2"), ("MOUNTS", ""), "no image with the tag \"v2\""),
        ] {
            assert_exit(&run(128, in_image(image, &[(name, value)], argv(&["true"]))).await.0, -1000, cause);
        }

        let mut lasting = claim(&stand, "nobody", 99, 128);
        lasting.size.others.insert("zeros".into(), 1);
        let id = lasting.container.to_string();
        stand
            .start_as(
                lasting,
                in_image(&image, &[], sh(&format!("dd if={device} count=1 >/dev/null && echo read; sleep 600"))),
            )
            .await;
        until("it has its device", || stand.stdout(&id) == "read\n");
        stand.kill_agent();
        start(&mut stand, runtime, &keys);
        assert_eq!(stand.status_with(&stand.node_token(&stand.caller(&id)), &id).await.unwrap(), None);
        stand.stop(&id).await.unwrap();
        assert_eq!(stand.exit(&id).status, -105);

        let orphan = claim(&stand, "nobody", 100, 128);
        let id = orphan.container.to_string();
        stand.start_as(orphan, in_image(&image, &[], sh("echo ready; sleep 600"))).await;
        until("it runs", || stand.stdout(&id) == "ready\n");
        stand.kill_agent_and_shims();
        start(&mut stand, runtime, &keys[..4]);
        assert_exit(&stand.exit(&id), -100, "shim died");
        assert_eq!(stand.processes(), []);

        fs::write(last_layer, gzip(&tar(&[("other", "")]))).unwrap();
        let tampered = stand.run_as(claim(&stand, "daemon", 2, 128), in_image(&image, &[], argv(&["true"]))).await;
        assert_exit(&tampered.0, -1000, "does not match its digest");
        assert_eq!(stand.names("data/nm-local-dir/nmPrivate/bundles"), [""; 0]);
        assert!(!fs::read_to_string("/proc/mounts").unwrap().contains(stand.sandbox.path("data").to_str().unwrap()));
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn yarns_keys_limit_runtimes_and_networks() {
    const CLASS: (&str, &str) = (
        "yarn.nodemanager.container-executor.class",
        "org.apache.hadoop.yarn.server.nodemanager.LinuxContainerExecutor",
    );
    const NO_NETWORKS: (&str, &str) = ("heddle.agent.oci.cni.conf-dir", "none");
    const RUNTIMES_KEY: &str = "yarn.nodemanager.runtime.linux.allowed-runtimes";
    const DEFAULT_KEY: &str = "yarn.nodemanager.runtime.linux.docker.default-container-network";
    const ALLOWED_KEY: &str = "yarn.nodemanager.runtime.linux.docker.allowed-container-networks";
    let Some(mut stand) = privileged().await else { return };
    let image = format!("rootfs:{}", write_rootfs(&stand.sandbox).display());
    let shared = stand.sandbox.write("shared/file", "mounted").with_file_name("").display().to_string();
    let profile = json!({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{"names": ["mkdir", "mkdirat"], "action": "SCMP_ACT_ERRNO"}]});
    stand.sandbox.write("conf/profile.json", profile.to_string());
    let hosts_network = fs::read_link("/proc/self/ns/net").unwrap().display().to_string();

    let docker = |networks| {
        format!(
            "[docker]\nmodule.enabled=true\ndocker.allowed.networks={networks}\ndocker.allowed.ro-mounts=volume,{shared}"
        )
    };
    let runc = format!("[runc]\nmodule.enabled=true\nrunc.allowed.ro-mounts={shared}");
    let only_docker = (RUNTIMES_KEY, "docker");
    let runc_keys = [
        (RUNTIMES_KEY, "runc"),
        ("yarn.nodemanager.runtime.linux.runc.allowed-container-networks", "none"),
        ("yarn.nodemanager.runtime.linux.runc.seccomp-profile", "profile.json"),
    ];
    let (refused, unknown) = ("does not allow the network", "defines the network \"bridge\"");
    // What comes of asking for no network, and then for host, none and bridge.
    let cases: [(Keys, String, [&str; 4]); 4] = [
        (&[only_docker, (DEFAULT_KEY, "none")], docker("host,none,bridge"), ["own", "host's", "own", unknown]),
        (&[only_docker, (ALLOWED_KEY, "none,bridge")], docker("host,none,bridge"), [refused, refused, "own", unknown]),
        (&[only_docker], docker("host"), ["host's", "host's", refused, refused]),
        (&runc_keys, runc, [refused, refused, "own, filtered", refused]),
    ];
    let mut number = 1;
    for (keys, file, outcomes) in cases {
        drop(stand.agent.take());
        stand.sandbox.write("conf/container-executor.cfg", file);
        start_executor(&mut stand, "", runtimes()[0], &[&[CLASS, NO_NETWORKS], keys].concat());
        let mut run = async |launch| {
            number += 1;
            stand.run_as(claim(&stand, "nobody", number, 128), launch).await
        };
        for executor in ["", "linux"] {
            let plain = v1::Launch { executor: executor.into(), ..sh("true") };
            assert_exit(&run(plain).await.0, -1000, "this node runs no plain process");
        }
        let line = format!(
            "cat /in/file; [ $(busybox readlink /proc/self/ns/net) = '{hosts_network}' ] && echo -n \" host's\" || echo -n ' own'; \
             busybox mkdir new || echo -n ', filtered'"
        );
        for (network, expected) in ["", "host", "none", "bridge"].into_iter().zip(outcomes) {
            let more = [("CONTAINER_NETWORK", network), ("MOUNTS", &format!("{shared}:/in:ro"))];
            let (exit, output) = run(in_image(&image, &more, sh(&line))).await;
            let is_refused = exit.status == -1000 && exit.diagnostics.contains(expected);
            assert!(is_refused || output == format!("mounted {expected}"), "{keys:?}, {network}: {exit:?} {output}");
        }
    }

    drop(stand.agent.take());
    stand.sandbox.write("conf/container-executor.cfg", "[docker]\nmodule.enabled=false");
    stand.write_keys(&[CLASS, only_docker]);
    let output = stand.spawn_agent("data").wait();
    assert!(output.code == 1 && output.stderr.contains("no container could run"), "{output:?}");
}

/// A registry that wants a token, as Docker Hub does. Gives its address.
fn serve_with_tokens(layout: PathBuf) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let challenge = format!("401 No\r\nwww-authenticate: Bearer realm=\"http://{address}/token\",service=\"here\"");
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<_> =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let (status, body) = match head[0].split(' ').nth(1).unwrap() {
                "/token?scope=repository%3Aa%3Apull&service=here" => ("200 OK", br#"{"token": "granted"}"#.to_vec()),
                _ if !head.iter().any(|line| line.ends_with(": Bearer granted")) => (&*challenge, vec![]),
                "/v2/a/manifests/latest" => ("200 OK", fs::read(layout.join("manifest")).unwrap()),
                path => ("200 OK", fs::read(layout.join(path.replace("/v2/a/", "").replace(':', "/"))).unwrap()),
            };
            _ = write!(stream, "HTTP/1.1 {status}\r\ncontent-length: {}\r\n\r\n", body.len())
                .and_then(|()| stream.write_all(&body));
        }
    });
    address
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn images_are_pulled_once_from_a_registry_with_the_logins_that_a_job_may_use() {
    let Some(mut stand) = privileged().await else { return };
    let (tools, (layout, _)) = (fetched("containers"), write_layout(&stand.sandbox));
    stand.sandbox.write("passwords", PASSWORD_HASH);
    let config = json!({
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": stand.sandbox.path("registry")}},
        "http": {"addr": "127.0.0.1:0"},
        "auth": {"htpasswd": {"realm": "test", "path": "passwords"}},
    });
    stand.sandbox.write("registry.yml", config.to_string());
    let registry = Process::spawn(
        &stand.sandbox,
        stand.sandbox.program(tools.join("usr/bin/docker-registry")).args(["serve", "registry.yml"]),
    );
    let host = eventually("the registry listens", || {
        Some(registry.stderr().split_once("listening on ")?.1.split_once('"')?.0.to_owned())
    });
    let logins = stand.sandbox.write("logins.json", json!({"auths": {&host: {"auth": LOGIN}}}).to_string());
    fs::set_permissions(&logins, fs::Permissions::from_mode(0o600)).unwrap();
    for (name, format) in [("team/app:v1", "oci"), ("team/docker:latest", "v2s2")] {
        let mut push = stand.sandbox.program(tools.join("usr/bin/skopeo"));
        push.env("LD_LIBRARY_PATH", libraries(&tools))
            .env("_CONTAINERS_ROOTLESS_UID", "1")
            .env("XDG_DATA_HOME", stand.sandbox.path("state"));
        push.args(["--insecure-policy", "copy", "--dest-tls-verify=false", "--format", format, "--authfile"])
            .arg(&logins);
        succeed(push.arg(format!("oci:{}:v1", layout.display())).arg(format!("docker://{host}/{name}")));
    }
    let with_tokens = serve_with_tokens(layout);
    start(
        &mut stand,
        runtimes()[0],
        &[
            ("yarn.nodemanager.runtime.linux.docker.trusted.registries", &format!("{host}/team,{with_tokens}")),
            ("heddle.agent.oci.auth-file", logins.to_str().unwrap()),
            ("heddle.agent.oci.auth-users", "nobody"),
        ],
    );

    let mut number = 1;
    let mut run = async |user, image: String| {
        number += 1;
        stand.run_as(claim(&stand, user, number, 128), in_image(&image, &[], sh("echo $FROM_IMAGE"))).await
    };
    for _ in 0..3 {
        assert_eq!(run("nobody", format!("{host}/team/app:v1")).await, (v1::Exit::default(), "image\n".into()));
    }
    until("the registry has logged its configuration and three layers", || {
        registry
            .stdout()
            .lines()
            .filter(|line| line.contains("/blobs/") && line.contains(" 200 ") && line.contains("heddle/"))
            .count()
            == 4
    });
    assert_eq!(run("nobody", format!("{host}/team/docker")).await.1, "image\n");
    assert_eq!(run("daemon", format!("{with_tokens}/a")).await.1, "image\n");
    assert_exit(&run("nobody", format!("{host}/team/absent")).await.0, -1000, "404 Not Found");
    assert_exit(&run("nobody", format!("{host}/other/app")).await.0, -1000, "needs the grant");

    // The node has the image by now, and its own logins, which are not for this user.
    let private = in_image(&format!("{host}/team/app:v1"), &[], sh("echo $FROM_IMAGE"));
    let with_file = |path: &Path| {
        let mut launch = private.clone();
        launch.env.insert("YARN_CONTAINER_RUNTIME_DOCKER_CLIENT_CONFIG".into(), path.display().to_string());
        launch
    };
    let token = NamedToken {
        identifier: Vec::new(),
        password: LOGIN.into(),
        kind: "DOCKER_CLIENT_CREDENTIAL_TOKEN".into(),
        service: format!("https://{host}/v1/"),
    };
    let credentials = Credentials { tokens: [("alias".into(), token)].into(), ..Credentials::default() }.encode();
    let own_file = stand.sandbox.write("own.json", fs::read(&logins).unwrap());
    for (app, launch, refusal) in [
        (1, private.clone(), Some("401 Unauthorized")),
        (2, with_file(&logins), Some("Permission denied")),
        (3, with_file(&own_file), None),
        (4, v1::Launch { credentials, ..private.clone() }, None),
        (5, private.clone(), Some("401 Unauthorized")),
    ] {
        let claim = heddle_token::ContainerClaim { user: "daemon".into(), ..stand.claim(&id_in(app)) };
        let (exit, output) = stand.run_as(claim, launch).await;
        match refusal {
            Some(cause) => assert_exit(&exit, -1000, cause),
            None => assert_eq!(output, "image\n", "{app}: {exit:?}"),
        }
    }
}
