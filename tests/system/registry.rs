//! Plugins that are shared through a real registry.

use std::fs;
use std::path::PathBuf;

use heddle_runtime::digest;
use heddle_test_support::{Cluster, Output, Process, Sandbox, eventually, fixture, succeed, text};
use serde_json::{Value, json};

use crate::needs::{fetched, libraries};

/// Of `tester:secret`, as the registry and as `docker login` keep it.
const PASSWORD_HASH: &str = "tester:$2b$04$LEjjkEIBe3I4zcq4P9qKAeetOQCeO4NBEge0fedwYUMi3o8OiFkx6\n";
const LOGIN: &str = "dGVzdGVyOnNlY3JldA==";

/// It wants a login, which is in the sandbox's `docker/config.json`.
struct Registry {
    host: String,
    sandbox: Sandbox,
    _process: Process,
}

impl Registry {
    fn start(sandbox: &Sandbox) -> Registry {
        sandbox.write("passwords", PASSWORD_HASH);
        let config = json!({
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": sandbox.path("registry")}},
            "http": {"addr": "127.0.0.1:0"},
            "auth": {"htpasswd": {"realm": "test", "path": "passwords"}},
        });
        sandbox.write("registry.yml", config.to_string());
        let program = fetched("containers").join("usr/bin/docker-registry");
        let process = Process::spawn(sandbox, sandbox.program(program).args(["serve", "registry.yml"]));
        let host = eventually("the registry listens", || {
            Some(process.stderr().split_once("listening on ")?.1.split_once('"')?.0.to_owned())
        });
        sandbox.write("docker/config.json", json!({"auths": {&host: {"auth": LOGIN}}}).to_string());
        Registry { host, sandbox: sandbox.clone(), _process: process }
    }

    fn url(&self, name: &str) -> String {
        format!("oci://{}/{name}", self.host)
    }

    /// Runs it where the sandbox's logins are the only ones to be found.
    fn run(&self, mut command: std::process::Command) -> Output {
        command.env("DOCKER_CONFIG", self.sandbox.path("docker"));
        Process::spawn(&self.sandbox, command.env_remove("REGISTRY_AUTH_FILE").env_remove("XDG_RUNTIME_DIR")).wait()
    }

    fn plugin(&self, args: &[&str]) -> Output {
        self.run(self.sandbox.command(&[&["plugin"], args].concat()))
    }

    /// Where it keeps what has this digest.
    fn stored(&self, hex: &str) -> PathBuf {
        self.sandbox.path(format!("registry/docker/registry/v2/blobs/sha256/{}/{hex}/data", &hex[..2]))
    }
}

/// The scripted `fit` plugin, with a custom section that names this licence.
fn licensed(license: &str) -> Vec<u8> {
    let head = [0, 9 + license.len() as u8, 8];
    [&fs::read(fixture("fit")).unwrap(), &head[..], b"licenses", license.as_bytes()].concat()
}

#[test]
fn a_signed_plugin_is_pushed_installed_by_tag_and_by_digest_and_rolled_back() {
    let keys = minisign::KeyPair::generate_unencrypted_keypair().unwrap();
    let cluster = Cluster::start(&[
        ("heddle.plugins.trusted-keys", &keys.pk.to_base64()),
        ("heddle.plugins.fit.off-spot.settings.veto-all", "true"),
    ]);
    let (_agent, sandbox) = (cluster.add_agent(&[]), &cluster.sandbox);
    let registry = Registry::start(sandbox);
    let (latest, [first, second]) = (registry.url("policies/off-spot"), ["MIT", "Apache-2.0"].map(licensed));
    let install = |reference: &str| registry.run(cluster.command(&["plugin", "install", reference]));
    let push = |content: &[u8], is_signed: bool| {
        sandbox.write("mine.wasm", content);
        if is_signed {
            let signature = minisign::sign(None, &keys.sk, content, None, None).unwrap();
            sandbox.write("mine.wasm.minisig", signature.into_string());
        }
        let pushed = registry.plugin(&["push", "--json", "mine.wasm", &latest]).json();
        assert_eq!((text(&pushed["digest"]), &pushed["signed"]), (&*digest(content), &json!(is_signed)));
        text(&pushed["reference"]).to_owned()
    };
    let in_force = || {
        let plugins = cluster.list(&["plugin", "list"]).into_iter();
        let active = plugins.filter(|it| it["name"] == "off-spot" && it["active"] == true);
        active.map(|it| text(&it["digest"]).to_owned()).collect::<Vec<_>>()
    };

    push(&first, false);
    assert!(install(&latest).refusal().contains("requires a signature"));
    let pinned = push(&first, true);
    let again = registry.plugin(&["push", "--json", "mine.wasm", &latest]).json();
    assert_eq!(text(&again["reference"]), pinned, "the same files have the same digest");
    push(&second, true);

    install(&pinned).success();
    assert_eq!(in_force(), [digest(&first)]);
    install(&latest).success();
    assert_eq!(in_force(), [digest(&second)]);
    let job = cluster.spawn(&["run", "--name", "job", "echo", "ran"]);
    let app = cluster.await_app("job", "RUNNING");
    eventually("the plugin holds the job back", || {
        cluster.heddle(&["why", text(&app["id"])]).stdout.contains("as scripted").then_some(())
    });

    // Undoing needs no registry.
    drop(registry);
    cluster.heddle(&["plugin", "rollback", "off-spot"]).success();
    assert_eq!(in_force(), [digest(&first)]);
    cluster.heddle(&["plugin", "rollback", "off-spot"]).success();
    assert!(job.wait().success().contains("ran") && in_force().is_empty());
}

#[test]
fn another_client_finds_the_layout_of_a_wasm_artifact() {
    let sandbox = Sandbox::new();
    let (registry, content) = (Registry::start(&sandbox), licensed("MIT"));
    sandbox.write("mine.wasm", &content);
    registry.plugin(&["push", "mine.wasm", &registry.url("mine:1")]).success();

    let tools = fetched("containers");
    let mut copy = sandbox.program(tools.join("usr/bin/skopeo"));
    copy.env("LD_LIBRARY_PATH", libraries(&tools)).env("_CONTAINERS_ROOTLESS_UID", "1");
    copy.env("XDG_DATA_HOME", sandbox.path("state"));
    copy.args(["--insecure-policy", "copy", "--src-tls-verify=false", "--authfile", "docker/config.json"]);
    succeed(copy.arg(format!("docker://{}/mine:1", registry.host)).arg("dir:copy"));
    let read = |name: &str| fs::read(sandbox.path("copy").join(name.trim_start_matches("sha256:"))).unwrap();
    let manifest: Value = serde_json::from_slice(&read("manifest.json")).unwrap();
    let config: Value = serde_json::from_slice(&read(text(&manifest["config"]["digest"]))).unwrap();
    let [layer] = &manifest["layers"].as_array().unwrap()[..] else { panic!("{manifest}") };

    assert_eq!(manifest["config"]["mediaType"], "application/vnd.wasm.config.v0+json");
    assert_eq!(manifest["annotations"]["org.opencontainers.image.licenses"], "MIT");
    assert!(layer["mediaType"] == "application/wasm" && read(text(&layer["digest"])) == content);
    assert_eq!([&config["architecture"], &config["os"]], ["wasm", "wasip2"]);
    assert_eq!(config["layerDigests"], json!([layer["digest"]]));
    assert!(config["component"]["exports"].as_array().unwrap().contains(&json!("heddle:plugin/fit@1.0.0")), "{config}");

    let inspected = registry.plugin(&["inspect", "--json", &registry.url("mine:1")]).json();
    assert_eq!([&inspected["name"], &inspected["kind"], &inspected["license"]], ["mine", "fit", "MIT"]);
}

#[test]
fn what_is_missing_forbidden_or_damaged_is_refused_with_the_cause() {
    let sandbox = Sandbox::new();
    let (registry, content) = (Registry::start(&sandbox), licensed("MIT"));
    let (url, absent) = (registry.url("mine:1"), registry.url("mine:2"));
    sandbox.write("mine.wasm", &content);
    sandbox.write("page.wasm", "<html>");
    sandbox.write("none.json", "{}");
    let pinned = text(&registry.plugin(&["push", "--json", "mine.wasm", &url]).json()["reference"]).to_owned();
    let refused = |args: &[&str], cause: &str| {
        let refusal = registry.plugin(args).refusal();
        assert!(refusal.contains(cause) && !refusal.contains(LOGIN), "{args:?}: {refusal}");
    };
    refused(&["inspect", &absent], "404 Not Found");
    refused(&["inspect", "--auth-file", "none.json", &url], "401 Unauthorized");
    refused(&["push", "--auth-file", "none.json", "mine.wasm", &url], "docker login");
    refused(&["push", "page.wasm", &url], "page.wasm: it is not a plugin");
    refused(&["push", "mine.wasm", &pinned], "needs a tag");
    refused(&["push", "mine.wasm", url.trim_start_matches("oci://")], "oci://HOST/NAME:TAG");

    fs::write(registry.stored(&digest(&content)), licensed("BSD")).unwrap();
    refused(&["inspect", &url], &format!("has the digest sha256:{}", digest(&licensed("BSD"))));
    let manifest = registry.stored(pinned.rsplit(':').next().unwrap());
    let changed = fs::read_to_string(&manifest).unwrap().replace("MIT", "BSD");
    fs::write(manifest, &changed).unwrap();
    refused(&["inspect", &pinned], &format!("has the digest sha256:{}", digest(changed.as_bytes())));
}
