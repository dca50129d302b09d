//! The files that say which nodes belong, how large they are, and which labels they have.

use std::collections::BTreeMap;

use heddle_config::{Config, Error, hosts, table};
use heddle_core::{Amounts, HostLists, MAX_AMOUNT, NodeId, Target, is_label};

pub fn host_lists(config: &Config) -> Result<HostLists, Error> {
    let read =
        |key| config.path(key).map(|path| hosts::read(&path).map_err(|cause| config.error(key, cause))).transpose();
    let include = read("yarn.resourcemanager.nodes.include-path")?;
    let exclude = read("yarn.resourcemanager.nodes.exclude-path")?.unwrap_or_default();
    Ok(HostLists {
        include: include.map(|hosts| hosts.into_iter().map(|host| host.name).collect()),
        exclude: exclude.into_iter().map(|host| (host.name, host.timeout_s)).collect(),
    })
}

/// Each node in the config folder's `dynamic-resources.xml`, with its size and its overcommit timeout.
pub fn dynamic_sizes(config: &Config, warnings: &mut Vec<Error>) -> Result<Vec<(NodeId, Amounts, Option<u64>)>, Error> {
    let Some(path) = config.dir().map(|dir| dir.join("dynamic-resources.xml")).filter(|path| path.exists()) else {
        return Ok(Vec::new());
    };
    let (file, list_key) = (Config::load_file(&path)?, "yarn.resource.dynamic.nodes");
    let read = |name: String| {
        let id = name.parse().map_err(|cause| file.error(list_key, cause))?;
        let number = |what, default, least| {
            file.integer(&format!("yarn.resource.dynamic.{name}.{what}"), default, least..=MAX_AMOUNT)
        };
        let size = Amounts::new(number("memory", 8192, 1)?, number("vcores", 8, 1)?);
        Ok((id, size, number("overcommittimeout", -1, i64::MIN)?.try_into().ok()))
    };
    let sizes = file.list(list_key).into_iter().map(read).collect::<Result<_, _>>()?;
    warnings.extend_from_slice(file.warnings());
    // A size under a wrong key would leave its node with the default, unnoticed.
    warnings.extend(file.unread().into_iter().map(|(key, _)| match file.suggestion(key) {
        Some(meant) => file.error(key, format!("has no effect; did you mean {meant}?")),
        None => file.error(key, format!("has no effect, since it is no setting of a node in {list_key}")),
    }));
    Ok(sizes)
}

/// The labels in `heddle.node-labels.mapping-file`, which takes the place of YARN's Java class for the purpose.
pub fn label_mapping(config: &Config) -> Result<BTreeMap<Target, String>, Error> {
    let key = "heddle.node-labels.mapping-file";
    let unset =
        || config.error(key, "it must be set when yarn.node-labels.configuration-type is delegated-centralized");
    let rows = table::read(&config.path(key).ok_or_else(unset)?).map_err(|cause| config.error(key, cause))?;
    if let Some((node, label)) = rows.iter().find(|(_, label)| !is_label(label)) {
        return Err(
            config.error(key, format!("{node} needs one label of letters, digits, `-` and `_`, not {label:.80}"))
        );
    }
    rows.into_iter().map(|(node, label)| Ok((node.parse().map_err(|cause| config.error(key, cause))?, label))).collect()
}
