//! Owns a container's bundle: the folder with the `config.json` that the runtime acts on as root. No plugin writes it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt, chown};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use heddle_runtime::agent::{Bundle, Mount};
use oci_spec::runtime::{self as spec, LinuxNamespaceType};
use rustix::fs::{major, minor};
use serde_json::Value;

use super::network::Network;
use super::runtime::{Container, MOUNTS, ROOT, UPPER, WORK, remove_bundle};
use super::seccomp;
use crate::system::account::Account;
use crate::system::cgroups::Cgroup;

/// So that names resolve in the container as they do on the node.
const NETWORK_FILES: [&str; 2] = ["/etc/hosts", "/etc/resolv.conf"];
/// The servers behind systemd's own, which is on the node's loopback and so out of another network's reach.
const UPSTREAM_RESOLVERS: &str = "/run/systemd/resolve/resolv.conf";

const MASKED: [&str; 8] = [
    "/proc/acpi",
    "/proc/kcore",
    "/proc/keys",
    "/proc/latency_stats",
    "/proc/timer_list",
    "/proc/sched_debug",
    "/proc/scsi",
    "/sys/firmware",
];
const READ_ONLY: [&str; 5] = ["/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"];

/// All that goes into a bundle.
pub struct Description<'a> {
    pub plan: &'a Bundle,
    /// It holds no link.
    pub rootfs: &'a Path,
    pub defaults: Option<&'a oci_spec::image::Config>,
    pub account: &'a Account,
    pub user: &'a str,
    /// The words before the entry point and `argv`.
    pub wrapper: &'a [String],
    pub argv: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// The variables that launch plugins have set or unset. The image's own do not take their place.
    pub adjusted: &'a BTreeSet<String>,
    /// The variables that the container has only because the agent has them. The image's own take their place.
    pub inherited: BTreeSet<String>,
    pub work_dir: &'a Path,
    /// The node's folders for it, and then the plan's own. No source holds a link.
    pub mounts: Vec<Mount>,
    pub devices: BTreeSet<&'a Path>,
    pub cgroup: Option<&'a Cgroup>,
    pub network: Option<Network>,
    /// `None` for Heddle's own filter.
    pub seccomp: Option<&'a Value>,
}

/// Replaces what is in `container.bundle`, and sets what `container` mounts. Blocks.
pub fn write_bundle(container: &mut Container, it: Description) -> Result<()> {
    let (dir, Account { uid, gid, .. }) = (&container.bundle, it.account);
    remove_bundle(dir);
    [ROOT, UPPER, WORK, MOUNTS].iter().try_for_each(|name| fs::create_dir_all(dir.join(name)))?;
    chown(dir.join(UPPER), Some(*uid), Some(*gid))?;
    container.rootfs = it.rootfs.into();

    let mut mounts = vec![
        special("/proc", "proc", &["nosuid", "noexec", "nodev"]),
        special("/dev", "tmpfs", &["nosuid", "mode=755", "size=65536k"]),
        special("/dev/pts", "devpts", &["nosuid", "noexec", "newinstance", "ptmxmode=0666", "mode=0620"]),
        special("/dev/shm", "tmpfs", &["nosuid", "nodev", "mode=1777"]),
        special("/sys", "sysfs", &["nosuid", "noexec", "nodev", "ro"]),
    ];
    mounts.extend(it.plan.tmpfs.iter().map(|target| special(target, "tmpfs", &["nosuid", "nodev", "mode=1777"])));
    // Java and Hadoop refuse to run as an id that has no name.
    let name = it.user.replace([':', '\n'], "_");
    for (file, content) in [
        ("passwd", format!("root:x:0:0::/root:/bin/sh\n{name}:x:{uid}:{gid}::/:/bin/sh\n")),
        ("group", format!("root:x:0:\n{name}:x:{gid}:\n")),
    ] {
        fs::write(dir.join(file), content)?;
        fs::set_permissions(dir.join(file), std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
        mounts.push(bind(&dir.join(file), &format!("/etc/{file}"), false));
    }
    let network = NETWORK_FILES.iter().filter(|file| Path::new(file).exists());
    mounts.extend(network.map(|file| bind(file.as_ref(), file, false)));
    if let Some(network) = &it.network {
        network.keep_in(dir)?;
        let resolvers = Some(Path::new(UPSTREAM_RESOLVERS)).filter(|file| file.exists());
        mounts.extend(resolvers.map(|file| bind(file, "/etc/resolv.conf", false)));
    }
    for (index, Mount { target, writable, .. }) in it.mounts.iter().enumerate() {
        mounts.push(bind(&dir.join(MOUNTS).join(index.to_string()), target, *writable));
    }
    container.sources = it.mounts.iter().map(|mount| mount.source.clone()).collect();

    let config = config(container, it, mounts)?;
    fs::write(container.bundle.join("config.json"), config.to_string()).context("cannot write config.json")
}

/// The library's defaults are those of a sample container, so each that it would add is taken out again.
fn config(container: &Container, mut it: Description, mounts: Vec<spec::Mount>) -> Result<Value> {
    let Account { uid, gid, groups } = it.account;
    let no_capabilities = spec::LinuxCapabilitiesBuilder::default()
        .bounding([])
        .effective([])
        .permitted([])
        .inheritable([])
        .ambient([])
        .build()?;
    let mut process = spec::ProcessBuilder::default()
        .user(spec::UserBuilder::default().uid(*uid).gid(*gid).additional_gids(groups.clone()).build()?)
        .args(arguments(&mut it)?)
        .env(variables(&mut it))
        .cwd(it.work_dir)
        .capabilities(no_capabilities)
        .no_new_privileges(true)
        .build()?;
    process.set_terminal(None).set_rlimits(None);

    let mut root = spec::RootBuilder::default().path(ROOT).build()?;
    root.set_readonly(None);
    let mut config = spec::SpecBuilder::default()
        .version("1.0.2")
        .root(root)
        .process(process)
        .mounts(mounts)
        .linux(linux(container, &it)?)
        .build()?;
    config.set_hostname(it.plan.hostname.clone()).set_annotations(None);

    let mut config = serde_json::to_value(config)?;
    // As it was written, since the runtime may know fields and actions that the library does not.
    if let Some(profile) = it.seccomp {
        config["linux"]["seccomp"] = profile.clone();
    }
    Ok(config)
}

fn linux(container: &Container, it: &Description) -> Result<spec::Linux> {
    let mut kinds =
        vec![LinuxNamespaceType::Mount, LinuxNamespaceType::Pid, LinuxNamespaceType::Ipc, LinuxNamespaceType::Uts];
    if it.plan.own_network {
        kinds.push(LinuxNamespaceType::Network);
    }
    let namespaces = kinds.into_iter().map(|kind| spec::LinuxNamespaceBuilder::default().typ(kind).build());
    let devices: Vec<_> = it.devices.iter().filter_map(|file| device(file, it.account)).collect();
    let mut rules = vec![spec::LinuxDeviceCgroupBuilder::default().allow(false).access("rwm").build()?];
    for device in &devices {
        let rule = spec::LinuxDeviceCgroupBuilder::default().allow(true).access("rw");
        rules.push(rule.typ(device.typ()).major(device.major()).minor(device.minor()).build()?);
    }
    let mut linux = spec::LinuxBuilder::default()
        .namespaces(namespaces.collect::<Result<Vec<_>, _>>()?)
        .devices(devices)
        .masked_paths(MASKED.map(String::from))
        .readonly_paths(READ_ONLY.map(String::from))
        .seccomp(seccomp::default_profile()?)
        .resources(spec::LinuxResourcesBuilder::default().devices(rules).build()?)
        .cgroups_path(it.cgroup.map(|cgroup| cgroup.name.as_str()).unwrap_or_default())
        .build()?;
    if container.is_crun() {
        linux.set_resources(None).set_cgroups_path(None);
    }
    Ok(linux)
}

fn arguments(it: &mut Description) -> Result<Vec<String>> {
    let mut argv = std::mem::take(&mut it.argv);
    if let Some(defaults) = it.defaults.filter(|_| it.plan.entrypoint) {
        let arguments = if argv.is_empty() { defaults.cmd().clone().unwrap_or_default() } else { argv };
        argv = [defaults.entrypoint().clone().unwrap_or_default(), arguments].concat();
    }
    ensure!(!argv.is_empty(), "the image has no entry point, and the container has no command");
    Ok([it.wrapper, &argv].concat())
}

fn variables(it: &mut Description) -> Vec<String> {
    let own = it.defaults.and_then(|defaults| defaults.env().as_ref()).into_iter().flatten();
    for (name, value) in own.filter_map(|pair| pair.split_once('=')) {
        if !it.adjusted.contains(name) && (it.inherited.contains(name) || !it.env.contains_key(name)) {
            it.env.insert(name.into(), value.into());
        }
    }
    it.env.iter().map(|(name, value)| format!("{name}={value}")).collect()
}

fn special(target: &str, kind: &str, options: &[&str]) -> spec::Mount {
    let mut mount = spec::Mount::default();
    mount.set_destination(target.into()).set_typ(Some(kind.into())).set_source(Some(kind.into()));
    mount.set_options(Some(options.iter().map(|&option| option.into()).collect()));
    mount
}

/// It is not recursive, since a mount beneath it would stay writable.
fn bind(source: &Path, target: &str, writable: bool) -> spec::Mount {
    let mut mount = special(target, "bind", &["bind", "nosuid", "nodev", if writable { "rw" } else { "ro" }]);
    mount.set_source(Some(source.into()));
    mount
}

/// `None` unless the file is a device.
fn device(file: &Path, account: &Account) -> Option<spec::LinuxDevice> {
    let metadata = fs::metadata(file).ok()?;
    let kind = match metadata.file_type() {
        kind if kind.is_char_device() => spec::LinuxDeviceType::C,
        kind if kind.is_block_device() => spec::LinuxDeviceType::B,
        _ => return None,
    };
    let mut device = spec::LinuxDevice::default();
    device.set_path(file.into()).set_typ(kind);
    device.set_major(major(metadata.rdev()).into()).set_minor(minor(metadata.rdev()).into());
    device.set_file_mode(Some(0o600)).set_uid(Some(account.uid)).set_gid(Some(account.gid));
    Some(device)
}

#[cfg(test)]
mod tests {
    use heddle_runtime::agent::Image;
    use serde_json::json;

    use super::*;

    fn config_for(runtime: &str, seccomp: Option<&Value>) -> Value {
        let container = Container {
            id: "c".into(),
            runtime: runtime.into(),
            bundle: "/b".into(),
            sources: Vec::new(),
            rootfs: "/r".into(),
        };
        let plan = Bundle {
            image: Image::Rootfs("/r".into()),
            entrypoint: false,
            mounts: Vec::new(),
            tmpfs: Vec::new(),
            own_network: true,
            network: None,
            hostname: None,
            granted: Vec::new(),
        };
        let description = Description {
            plan: &plan,
            rootfs: "/r".as_ref(),
            defaults: None,
            account: &Account { uid: 7, gid: 8, groups: vec![9] },
            user: "ann",
            wrapper: &[],
            argv: vec!["true".into()],
            adjusted: &BTreeSet::new(),
            env: [("A".into(), "1".into())].into(),
            inherited: BTreeSet::new(),
            work_dir: "/w".as_ref(),
            mounts: Vec::new(),
            devices: [Path::new("/dev/null"), Path::new("/")].into(),
            cgroup: None,
            network: None,
            seccomp,
        };
        config(&container, description, vec![bind("/s".as_ref(), "/t", false)]).unwrap()
    }

    #[test]
    fn a_config_has_what_was_asked_for_and_none_of_the_librarys_defaults() {
        let seccomp = json!({"defaultAction": "SCMP_ACT_OF_A_LATER_RUNTIME", "more": 1});
        let mut expected = json!({
            "ociVersion": "1.0.2",
            "root": {"path": "rootfs"},
            "process": {
                "user": {"uid": 7, "gid": 8, "additionalGids": [9]},
                "args": ["true"],
                "env": ["A=1"],
                "cwd": "/w",
                "capabilities": {"bounding": [], "effective": [], "permitted": [], "inheritable": [], "ambient": []},
                "noNewPrivileges": true,
            },
            "mounts": [{"destination": "/t", "type": "bind", "source": "/s", "options": ["bind", "nosuid", "nodev", "ro"]}],
            "linux": {
                "namespaces": [{"type": "mount"}, {"type": "pid"}, {"type": "ipc"}, {"type": "uts"}, {"type": "network"}],
                "devices": [{"path": "/dev/null", "type": "c", "major": 1, "minor": 3, "fileMode": 0o600, "uid": 7, "gid": 8}],
                "maskedPaths": MASKED,
                "readonlyPaths": READ_ONLY,
                "seccomp": seccomp,
            },
        });
        assert_eq!(config_for("crun", Some(&seccomp)), expected);

        let allow = json!({"allow": true, "type": "c", "major": 1, "minor": 3, "access": "rw"});
        expected["linux"]["resources"] = json!({"devices": [{"allow": false, "access": "rwm"}, allow]});
        expected["linux"]["cgroupsPath"] = json!("");
        assert_eq!(config_for("runc", Some(&seccomp)), expected);
    }

    #[test]
    fn heddles_own_filter_denies_what_it_does_not_list() {
        let filter = &config_for("crun", None)["linux"]["seccomp"];
        assert_eq!(filter["defaultAction"], "SCMP_ACT_ERRNO");
        let flags = json!({"index": usize::from(cfg!(target_arch = "s390x")), "op": "SCMP_CMP_MASKED_EQ", "value": 0x7e02_0000, "valueTwo": 0});
        assert_eq!(filter["syscalls"][1], json!({"names": ["clone"], "action": "SCMP_ACT_ALLOW", "args": [flags]}));
        assert_eq!(
            filter["syscalls"][2],
            json!({"names": ["clone3"], "action": "SCMP_ACT_ERRNO", "errnoRet": libc::ENOSYS})
        );
        if cfg!(target_arch = "x86_64") {
            assert_eq!(filter["architectures"], json!(["SCMP_ARCH_X86_64", "SCMP_ARCH_X86", "SCMP_ARCH_X32"]));
        }
    }
}
