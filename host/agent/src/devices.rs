//! Owns the kinds of device that a node hands out by index, such as GPUs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use heddle_config::{Config, Error};
use heddle_proto::v1;

use crate::store::names_in;

const PREFIX: &str = "heddle.agent.devices.";
const GPU: &str = "yarn.io/gpu";
const GPU_LIST_KEY: &str = "yarn.nodemanager.resource-plugins.gpu.allowed-gpu-devices";
/// What any program needs that uses an NVIDIA card.
const GPU_CONTROLS: [&str; 3] = ["/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools"];
const MAX_DEVICES: i64 = 4096;

/// The indexes that one container has, by resource.
pub type Assigned = BTreeMap<String, Vec<u32>>;

#[derive(Debug, Default)]
pub struct Devices(BTreeMap<String, Kind>);

#[derive(Debug)]
struct Kind {
    /// It tells a container which it has.
    variable: String,
    /// By index, the files that a container in an image is given.
    files: BTreeMap<u32, Vec<PathBuf>>,
}

impl Devices {
    /// Adds to `size` the devices that it does not count yet.
    pub fn read(config: &Config, size: &mut v1::Resources) -> Result<Devices, Error> {
        let mut kinds =
            BTreeMap::from([(GPU.to_owned(), Kind { variable: "CUDA_VISIBLE_DEVICES".into(), files: gpus(config)? })]);
        let names: BTreeSet<_> =
            config.with_prefix(PREFIX).filter_map(|(key, _)| Some(key[PREFIX.len()..].rsplit_once('.')?.0)).collect();
        for name in names {
            let key = |setting| format!("{PREFIX}{name}.{setting}");
            let variable = config.text(&key("variable")).filter(|name| !name.contains(['=', '\0']));
            let variable = variable.ok_or_else(|| config.error(&key("variable"), "expected the name of a variable"))?;
            let files = (0..).zip(config.paths(&key("files"))).map(|(index, file)| (index, vec![file])).collect();
            kinds.insert(
                config.text(&key("resource")).unwrap_or(name).into(),
                Kind { variable: variable.into(), files },
            );
        }
        for (resource, kind) in &mut kinds {
            let (key, listed) = (format!("yarn.nodemanager.resource-type.{resource}"), kind.files.len() as i64);
            match size.others.get(resource).copied() {
                None => size.others.extend((listed > 0).then(|| (resource.clone(), listed))),
                Some(count @ ..=MAX_DEVICES) if listed == 0 => {
                    kind.files = (0..count as u32).map(|index| (index, vec![])).collect()
                }
                Some(count) if count <= listed => {}
                Some(_) => return Err(config.error(&key, "it is more than the node has of these devices")),
            }
        }
        kinds.retain(|_, kind| !kind.files.is_empty());
        Ok(Devices(kinds))
    }

    pub fn all(&self) -> Assigned {
        self.0.iter().map(|(resource, kind)| (resource.clone(), kind.files.keys().copied().collect())).collect()
    }

    /// One for each kind that the node has. It is empty for a container that asked for none, which hides them all.
    pub fn variables(&self, assigned: &Assigned) -> impl Iterator<Item = (String, String)> {
        self.0.iter().map(move |(resource, kind)| {
            let indexes: Vec<_> = assigned.get(resource).into_iter().flatten().map(u32::to_string).collect();
            (kind.variable.clone(), indexes.join(","))
        })
    }

    pub fn files(&self, assigned: &Assigned) -> BTreeSet<&Path> {
        let files = |(resource, index): (&String, &u32)| self.0.get(resource)?.files.get(index);
        let each = assigned.iter().flat_map(|(resource, indexes)| indexes.iter().map(move |index| (resource, index)));
        each.filter_map(files).flatten().map(PathBuf::as_path).collect()
    }
}

/// Those of YARN's GPU plugin, if that is on: as `INDEX:MINOR` pairs list them, or else all that `/dev` has.
fn gpus(config: &Config) -> Result<BTreeMap<u32, Vec<PathBuf>>, Error> {
    let listed = config.list(GPU_LIST_KEY);
    if !config.list("yarn.nodemanager.resource-plugins").iter().any(|name| name == GPU) {
        return Ok(BTreeMap::new());
    }
    let pairs: Vec<(u32, u32)> = if listed.is_empty() || listed == ["auto"] {
        let names = names_in("/dev".as_ref());
        (0..)
            .zip(names.iter().filter_map(|name| name.strip_prefix("nvidia")?.parse().ok()).collect::<BTreeSet<_>>())
            .collect()
    } else {
        let pair =
            |text: &String| text.split_once(':').and_then(|(index, minor)| index.parse().ok().zip(minor.parse().ok()));
        let pairs = listed.iter().map(pair).collect::<Option<_>>();
        pairs.ok_or_else(|| {
            config.error(GPU_LIST_KEY, "expected auto, or pairs of index and minor number, such as 0:0,1:1")
        })?
    };
    let files =
        |minor| [format!("/dev/nvidia{minor}").into()].into_iter().chain(GPU_CONTROLS.map(PathBuf::from)).collect();
    Ok(pairs.into_iter().map(|(index, minor)| (index, files(minor))).collect())
}
