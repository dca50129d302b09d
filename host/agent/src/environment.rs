//! Owns a container's environment variables. Values are passed as they are: no shell sees them.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

use heddle_token::ContainerClaim;

use crate::folders::ContainerFolders;
use crate::node::Node;

const FALLBACK_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// In rising order of precedence, as in YARN's `ContainerLaunch`: the agent's own variables on the whitelist, the
/// application's, and those that describe the container. Only an AM has a `token_file`.
pub fn variables(
    node: &Node,
    claim: &ContainerClaim,
    folders: &ContainerFolders,
    token_file: Option<&Path>,
    requested: BTreeMap<String, String>,
) -> Vec<(String, String)> {
    let mut all = BTreeMap::from([("PATH".to_owned(), env::var("PATH").unwrap_or_else(|_| FALLBACK_PATH.into()))]);
    all.extend(node.settings.env_whitelist.iter().filter_map(|name| Some((name.clone(), env::var(name).ok()?))));
    all.extend(requested);

    let mut set = |name: &str, value: String| all.insert(name.to_owned(), value);
    set("CONTAINER_ID", claim.container.to_string());
    set("NM_HOST", node.id.host.to_string());
    set("NM_PORT", node.id.port.to_string());
    set("NM_HTTP_PORT", "0".into());
    set("LOCAL_DIRS", with_commas(&folders.local));
    set("LOG_DIRS", with_commas(&folders.logs));
    set("USER", claim.user.clone());
    set("LOGNAME", claim.user.clone());
    set("HOME", node.settings.home.clone());
    set("PWD", folders.work.display().to_string());
    if let Some(token_file) = token_file {
        set("HEDDLE_ADDRESS", node.manager_address.clone());
        set("HEDDLE_TOKEN_FILE", token_file.display().to_string());
    }
    all.into_iter().collect()
}

fn with_commas(dirs: &[PathBuf]) -> String {
    dirs.iter().map(|dir| dir.to_string_lossy()).collect::<Vec<_>>().join(",")
}
