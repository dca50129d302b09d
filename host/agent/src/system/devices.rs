//! Owns the kinds of device that a node hands out by index, such as GPUs.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use heddle_config::{Config, Error};
use heddle_proto::v1;
use heddle_runtime::agent::ExecutorFile;
use rustix::fs::{major, minor};

use super::device_filter::DeviceNumber;
use super::folders::names_in;
use super::topology::{self, NVIDIA_MAJOR};

const PREFIX: &str = "heddle.agent.devices.";
const GPU: &str = "yarn.io/gpu";
const GPU_LIST_KEY: &str = "yarn.nodemanager.resource-plugins.gpu.allowed-gpu-devices";
/// What any program needs that uses an NVIDIA card.
const GPU_CONTROLS: [&str; 3] = ["/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools"];
const MAX_DEVICES: i64 = 4096;
/// Of one device.
const MAX_ATTRIBUTE_BYTES: usize = 1024;

/// The indexes that one container has, by resource.
pub type Assigned = BTreeMap<String, Vec<u32>>;

#[derive(Debug, Default)]
pub struct Devices {
    /// By resource.
    kinds: BTreeMap<String, Kind>,
    /// Those that the operator keeps from every container.
    forbidden: BTreeSet<DeviceNumber>,
}

#[derive(Debug)]
struct Kind {
    /// It tells a container which it has.
    variable: String,
    /// By index, the files that a container in an image is given. The first is that device's alone.
    files: BTreeMap<u32, Vec<PathBuf>>,
    /// For each of `files` in order, as the config gives them. Empty if it gives none.
    attributes: Vec<BTreeMap<String, String>>,
}

/// As the manager names them.
pub fn to_ids(assigned: &Assigned) -> Vec<v1::DeviceId> {
    let ids = assigned.iter().flat_map(|(resource, indexes)| {
        indexes.iter().map(move |index| v1::DeviceId { resource: resource.clone(), id: index.to_string() })
    });
    ids.collect()
}

/// An id that no node could have becomes an index that no node has.
pub fn from_ids(ids: &[v1::DeviceId]) -> Assigned {
    let mut assigned = Assigned::new();
    for v1::DeviceId { resource, id } in ids {
        assigned.entry(resource.clone()).or_default().push(id.parse().unwrap_or(u32::MAX));
    }
    assigned
}

impl Devices {
    /// Adds to `size` the devices that it does not count yet.
    pub fn read(config: &Config, size: &mut v1::Resources) -> Result<Devices, Error> {
        let cards = Kind { variable: "CUDA_VISIBLE_DEVICES".into(), files: gpus(config)?, attributes: Vec::new() };
        let (mut kinds, mut attribute_keys) = (BTreeMap::from([(GPU.to_owned(), cards)]), BTreeMap::new());
        let names: BTreeSet<_> =
            config.with_prefix(PREFIX).filter_map(|(key, _)| Some(key[PREFIX.len()..].rsplit_once('.')?.0)).collect();
        for name in names {
            let key = |setting| format!("{PREFIX}{name}.{setting}");
            let resource = config.text(&key("resource")).unwrap_or(name);
            // A table for GPUs may give only their attributes.
            let known = kinds.remove(resource).filter(|_| resource == GPU);
            let variable = config.text(&key("variable")).or(known.as_ref().map(|kind| kind.variable.as_str()));
            let variable = variable.filter(|name| !name.contains(['=', '\0'])).map(String::from);
            let variable = variable.ok_or_else(|| config.error(&key("variable"), "expected the name of a variable"))?;
            let listed: BTreeMap<_, _> =
                (0..).zip(config.paths(&key("files")).into_iter().map(|it| vec![it])).collect();
            let files = known.filter(|_| listed.is_empty()).map_or(listed, |kind| kind.files);
            let attributes = read_attributes(config, &key("attributes"))?;
            kinds.insert(resource.into(), Kind { variable, files, attributes });
            attribute_keys.insert(resource, key("attributes"));
        }
        let file = ExecutorFile::read(config).map_err(|mut refused| refused.0.swap_remove(0))?;
        let character_device = |(major, minor)| DeviceNumber { is_block: false, major, minor };
        let forbidden: BTreeSet<_> = file.denied_devices().into_iter().map(character_device).collect();
        let allowed_gpus = file.allowed_gpus();
        let is_allowed = |path: &Path| {
            let is_other_gpu = nvidia_minor(path).is_some_and(|minor| !allowed_gpus.contains(&minor));
            (allowed_gpus.is_empty() || !is_other_gpu) && number_of(path).is_none_or(|it| !forbidden.contains(&it))
        };
        for (resource, kind) in &mut kinds {
            if resource == GPU && kind.files.is_empty() && size.others.contains_key(GPU) {
                kind.files = gpu_files((0..).zip(nvidia_minors()));
            }
            let has_files = !kind.files.is_empty();
            kind.files.retain(|_, files| files.first().is_none_or(|path| is_allowed(path)));
            let (key, listed) = (format!("yarn.nodemanager.resource-type.{resource}"), kind.files.len() as i64);
            match size.others.get(resource).copied() {
                None => size.others.extend((listed > 0).then(|| (resource.clone(), listed))),
                Some(count @ ..=MAX_DEVICES) if !has_files => {
                    kind.files = (0..count as u32).map(|index| (index, vec![])).collect()
                }
                Some(count) if count <= listed => {}
                Some(_) => return Err(config.error(&key, "it is more than the node has of these devices")),
            }
        }
        kinds.retain(|_, kind| !kind.files.is_empty());
        for (resource, key) in attribute_keys {
            if let Some(Kind { files, attributes, .. }) = kinds.get(resource)
                && ![0, files.len()].contains(&attributes.len())
            {
                let cause = format!("it has {} entries, and the node offers {} devices", attributes.len(), files.len());
                return Err(config.error(&key, cause));
            }
        }
        Ok(Devices { kinds, forbidden })
    }

    pub fn all(&self) -> Assigned {
        self.kinds.iter().map(|(resource, kind)| (resource.clone(), kind.files.keys().copied().collect())).collect()
    }

    /// Each with what the kernel and the config say of it. Blocks.
    pub fn describe(&self) -> Vec<v1::Device> {
        let mut all = Vec::new();
        for (resource, kind) in &self.kinds {
            for (position, (index, files)) in kind.files.iter().enumerate() {
                let number = files.first().and_then(|path| number_of(path));
                let mut attributes = number.map(|it| topology::attributes("/".as_ref(), it)).unwrap_or_default();
                attributes.extend(kind.attributes.get(position).cloned().unwrap_or_default());
                all.push(v1::Device { resource: resource.clone(), id: index.to_string(), attributes });
            }
        }
        all
    }

    /// Those that [`Devices::variables`] gives.
    pub fn variable_names(&self) -> Vec<String> {
        self.kinds.values().map(|kind| kind.variable.clone()).collect()
    }

    /// One for each kind that the node has. It is empty for a container that asked for none, which hides them all.
    ///
    /// CUDA numbers only the cards that it can open. So where the others are `hidden`, a container's count from 0.
    pub fn variables(&self, assigned: &Assigned, hidden: bool) -> impl Iterator<Item = (String, String)> {
        self.kinds.iter().map(move |(resource, kind)| {
            let mut indexes = assigned.get(resource).cloned().unwrap_or_default();
            if hidden && kind.is_nvidia() {
                indexes = (0..indexes.len() as u32).collect();
            }
            (kind.variable.clone(), Vec::from_iter(indexes.iter().map(u32::to_string)).join(","))
        })
    }

    /// Those that a container must not open: all of the node's but its own. Blocks.
    pub fn denied(&self, assigned: &Assigned) -> BTreeSet<DeviceNumber> {
        let listed = self.kinds.values().flat_map(|kind| kind.files.values()).filter_map(|files| files.first());
        let mut denied: BTreeSet<_> = listed.filter_map(|path| number_of(path)).collect();
        // Cards that are not handed out count too, unless there is no telling which card the container has.
        let has_no_gpu = assigned.get(GPU).is_none_or(Vec::is_empty);
        if self.kinds.get(GPU).is_some_and(|kind| kind.is_nvidia() || has_no_gpu) {
            denied.extend(nvidia_minors().into_iter().filter_map(|minor| number_of(&nvidia_file(minor))));
        }
        for granted in self.files(assigned).into_iter().filter_map(number_of) {
            denied.remove(&granted);
        }
        denied.extend(&self.forbidden);
        denied
    }

    pub fn files(&self, assigned: &Assigned) -> BTreeSet<&Path> {
        let files = |(resource, index): (&String, &u32)| self.kinds.get(resource)?.files.get(index);
        let each = assigned.iter().flat_map(|(resource, indexes)| indexes.iter().map(move |index| (resource, index)));
        each.filter_map(files).flatten().map(PathBuf::as_path).collect()
    }
}

impl Kind {
    fn is_nvidia(&self) -> bool {
        self.files.values().filter_map(|files| files.first()).any(|path| nvidia_minor(path).is_some())
    }
}

/// One entry for each device, of `NAME=VALUE` pairs with spaces between.
fn read_attributes(config: &Config, key: &str) -> Result<Vec<BTreeMap<String, String>>, Error> {
    let read = |entry: &String| {
        if entry.len() > MAX_ATTRIBUTE_BYTES {
            return Err(config.error(key, format!("a device's entry may have {MAX_ATTRIBUTE_BYTES} bytes")));
        }
        let pair = |text: &str| match text.split_once('=') {
            Some((name, value)) if !name.is_empty() => Ok((name.to_owned(), value.to_owned())),
            _ => Err(config.error(key, format!("expected NAME=VALUE, not {text:?}"))),
        };
        entry.split_whitespace().map(pair).collect()
    };
    config.list(key).iter().map(read).collect()
}

/// NVIDIA's driver makes a card's file only when it is first used, so that one need not exist.
fn number_of(path: &Path) -> Option<DeviceNumber> {
    let Ok(metadata) = path.metadata() else {
        return Some(DeviceNumber { is_block: false, major: NVIDIA_MAJOR, minor: nvidia_minor(path)? });
    };
    let (is_block, number) = (metadata.file_type().is_block_device(), metadata.rdev());
    let is_device = is_block || metadata.file_type().is_char_device();
    is_device.then(|| DeviceNumber { is_block, major: major(number), minor: minor(number) })
}

fn nvidia_file(minor: u32) -> PathBuf {
    format!("/dev/nvidia{minor}").into()
}

fn nvidia_minor(path: &Path) -> Option<u32> {
    path.to_str()?.strip_prefix("/dev/nvidia")?.parse().ok()
}

/// Those of the cards that `/dev` has.
fn nvidia_minors() -> BTreeSet<u32> {
    names_in("/dev".as_ref()).iter().filter_map(|name| name.strip_prefix("nvidia")?.parse().ok()).collect()
}

/// From pairs of index and minor number.
fn gpu_files(pairs: impl IntoIterator<Item = (u32, u32)>) -> BTreeMap<u32, Vec<PathBuf>> {
    let files = |minor| [nvidia_file(minor)].into_iter().chain(GPU_CONTROLS.map(PathBuf::from)).collect();
    pairs.into_iter().map(|(index, minor)| (index, files(minor))).collect()
}

/// Those of YARN's GPU plugin, if that is on: as `INDEX:MINOR` pairs list them, or else all that `/dev` has.
fn gpus(config: &Config) -> Result<BTreeMap<u32, Vec<PathBuf>>, Error> {
    let listed = config.list(GPU_LIST_KEY);
    if !config.list("yarn.nodemanager.resource-plugins").iter().any(|name| name == GPU) {
        return Ok(BTreeMap::new());
    }
    let pairs: Vec<(u32, u32)> = if listed.is_empty() || listed == ["auto"] {
        (0..).zip(nvidia_minors()).collect()
    } else {
        let pair =
            |text: &String| text.split_once(':').and_then(|(index, minor)| index.parse().ok().zip(minor.parse().ok()));
        let pairs = listed.iter().map(pair).collect::<Option<_>>();
        pairs.ok_or_else(|| {
            config.error(GPU_LIST_KEY, "expected auto, or pairs of index and minor number, such as 0:0,1:1")
        })?
    };
    Ok(gpu_files(pairs))
}
