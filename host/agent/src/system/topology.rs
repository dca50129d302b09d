//! Owns what the kernel says of where a device sits in the machine. Every call blocks.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::device_filter::DeviceNumber;
use super::folders::names_in;

pub const NVIDIA_MAJOR: u32 = 195;

/// Its `pci-address`, `pci-switch` and `numa-node`, as far as it has them. `root` holds `sys` and `proc`.
pub fn attributes(root: &Path, number: DeviceNumber) -> BTreeMap<String, String> {
    let mut all = BTreeMap::new();
    let Some(dir) = folder_of(root, number) else { return all };
    // From the device up to its root port.
    let way_up: Vec<_> = dir.ancestors().filter_map(|dir| Some((dir, pci_address(dir)?))).collect();
    let Some((own_dir, address)) = way_up.first() else { return all };
    all.insert("pci-address".into(), (*address).to_owned());
    // A switch is an upstream port beneath the root port, with a downstream port for each device. Traffic between any
    // two beneath the topmost stays off the processor.
    if let [_, _, .., (_, upstream), _] = way_up[..] {
        all.insert("pci-switch".into(), upstream.to_owned());
    }
    // It is -1 on a machine that has only one.
    if let Some(node) = fs::read_to_string(own_dir.join("numa_node")).ok().and_then(|it| it.trim().parse::<u32>().ok())
    {
        all.insert("numa-node".into(), node.to_string());
    }
    all
}

/// Beneath `sys/devices`.
fn folder_of(root: &Path, DeviceNumber { is_block, major, minor }: DeviceNumber) -> Option<PathBuf> {
    // NVIDIA's driver registers no device file with sysfs.
    let link = if !is_block && major == NVIDIA_MAJOR {
        root.join("sys/bus/pci/devices").join(nvidia_address(root, minor)?)
    } else {
        root.join(format!("sys/dev/{}/{major}:{minor}", if is_block { "block" } else { "char" }))
    };
    link.canonicalize().ok()
}

fn nvidia_address(root: &Path, minor: u32) -> Option<String> {
    let cards = root.join("proc/driver/nvidia/gpus");
    names_in(&cards).into_iter().find(|address| {
        let text = fs::read_to_string(cards.join(address).join("information")).unwrap_or_default();
        text.lines().filter_map(|line| line.strip_prefix("Device Minor:")).any(|said| said.trim().parse() == Ok(minor))
    })
}

/// The folder's name, if that is like `0000:3b:00.0`.
fn pci_address(dir: &Path) -> Option<&str> {
    let name = dir.file_name()?.to_str()?;
    let is_number = |part: &str| u32::from_str_radix(part, 16).is_ok();
    let parts: Vec<_> = name.split([':', '.']).collect();
    (name.contains('.') && parts.len() == 4 && parts.into_iter().all(is_number)).then_some(name)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_device_is_placed_by_its_way_up_to_the_root_port() {
        let root = tempfile::tempdir().unwrap();
        let write = |path: &str, text: &str| {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        };
        let link = |path: &str, target: &str| {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            symlink(root.path().join(target), path).unwrap();
        };
        let card = "sys/devices/pci0000:3a/0000:3a:00.0/0000:3b:00.0/0000:3c:08.0/0000:3d:00.0";
        write(&format!("{card}/numa_node"), "1\n");
        link("sys/bus/pci/devices/0000:3d:00.0", card);
        write("proc/driver/nvidia/gpus/0000:3d:00.0/information", "Model: \t\t Any\nDevice Minor: \t 2\n");
        let direct = "sys/devices/pci0000:00/0000:00:01.0/0000:01:00.0";
        write(&format!("{direct}/numa_node"), "-1\n");
        write(&format!("{direct}/accel/accel0/dev"), "261:0\n");
        link("sys/dev/char/261:0", &format!("{direct}/accel/accel0"));
        write("sys/devices/virtual/mem/null/dev", "1:3\n");
        link("sys/dev/char/1:3", "sys/devices/virtual/mem/null");

        for (case, major, minor, expected) in [
            ("behind a switch", NVIDIA_MAJOR, 2, "numa-node=1 pci-address=0000:3d:00.0 pci-switch=0000:3b:00.0"),
            ("on a root port", 261, 0, "pci-address=0000:01:00.0"),
            ("a card that is not there", NVIDIA_MAJOR, 0, ""),
            ("not on PCI", 1, 3, ""),
        ] {
            let found = attributes(root.path(), DeviceNumber { is_block: false, major, minor });
            let pairs = Vec::from_iter(found.iter().map(|(name, value)| format!("{name}={value}")));
            assert_eq!(pairs.join(" "), expected, "{case}");
        }
    }
}
