//! Owns what is saved of a call in which an agent's plugin had a fault, and the making of that call again.

use std::sync::Arc;

use heddle_config::Config;
use serde::{Deserialize, Serialize};

use super::executor::{self, Command, ContainerSpec, Draft};
use super::health::{self, PastCheck, Probes};
use super::launch::{self, Changes};
use crate::bindings::launches;
use crate::library::Library;
use crate::options::looks_secret;
use crate::sandbox::{Imports, Sandbox};
use crate::supervised::Supervised;
use crate::{Kind, Refused};

const HIDDEN: &str = "(hidden)";

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum SavedCall {
    /// The instance's last checks, since it may keep state. The fault came in the last.
    Health(Vec<PastCheck>),
    Executor(ContainerSpec),
    Launch {
        now_ms: u64,
        container: launches::Container,
    },
}

impl SavedCall {
    pub(super) fn executor(spec: &ContainerSpec) -> SavedCall {
        let mut spec = spec.clone();
        spec.env.iter_mut().for_each(|(name, value)| hide_variable(name, value));
        match &mut spec.command {
            Command::Argv(words) => hide_words(words),
            Command::Shell(line) => *line = hide_secrets(line),
        }
        SavedCall::Executor(spec)
    }

    pub(super) fn launch(now_ms: u64, container: &launches::Container) -> SavedCall {
        let mut container = container.clone();
        container.env.iter_mut().for_each(|variable| hide_variable(&variable.name, &mut variable.value));
        hide_words(&mut container.command);
        SavedCall::Launch { now_ms, container }
    }
}

/// For the name of a variable, a flag or a property.
pub(super) fn is_secret(name: &str) -> bool {
    looks_secret(&name.replace(['_', '.'], "-"))
}

fn hide_variable(name: &str, value: &mut String) {
    *value = if is_secret(name) { HIDDEN.into() } else { hide_secrets(value) };
}

/// Hides the values in `--password=x` and `--password x`.
fn hide_words(words: &mut [String]) {
    let mut is_value = false;
    for word in words {
        let is_flag = word.starts_with('-') && !word.contains(['=', ' ']) && is_secret(word);
        if is_value {
            *word = HIDDEN.into();
        } else if word.contains(' ') {
            *word = hide_secrets(word);
        } else if let Some((name, _)) = word.split_once('=').filter(|(name, _)| is_secret(name)) {
            *word = format!("{name}={HIDDEN}");
        }
        is_value = is_flag;
    }
}

/// As [`hide_words`], for words with spaces between.
pub(super) fn hide_secrets(line: &str) -> String {
    let mut words: Vec<_> = line.split(' ').map(String::from).collect();
    hide_words(&mut words);
    words.join(" ")
}

/// Makes the call again, on a new instance of that one plugin, and gives its fault if it has one. It reads no file of the
/// node's, and runs no program.
pub(crate) fn replay(
    library: &Library,
    config: &Arc<Config>,
    kind: Kind,
    name: &str,
    call: &SavedCall,
) -> Result<Option<String>, Refused> {
    let plugin = (kind, name);
    match call {
        SavedCall::Health(checks) => fault_of(library, config, plugin, Probes::new(Arc::new(Vec::new)), |sandbox| {
            checks.iter().try_for_each(|check| health::check_again(sandbox, check))
        }),
        SavedCall::Executor(spec) => {
            fault_of(library, config, plugin, Draft::default(), |sandbox| executor::prepare(sandbox, spec))
        }
        SavedCall::Launch { now_ms, container } => {
            fault_of(library, config, plugin, Changes::default(), |sandbox| launch::ask(sandbox, *now_ms, container))
        }
    }
}

fn fault_of<I: Imports + Clone, R>(
    library: &Library,
    config: &Arc<Config>,
    plugin: (Kind, &str),
    imports: I,
    call: impl FnOnce(&mut Sandbox<I>) -> Result<R, String>,
) -> Result<Option<String>, Refused> {
    Ok(Supervised::start(library, config, plugin, imports, Vec::new(), &mut Vec::new())?.call(call).err())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_looks_like_a_secret_is_not_saved() {
        for (line, saved) in [
            ("run --password x -n 2", "run --password (hidden) -n 2"),
            ("run -Dfs.s3a.secret.key=x a=b", "run -Dfs.s3a.secret.key=(hidden) a=b"),
            ("AWS_ACCESS_KEY_ID=x  run", "AWS_ACCESS_KEY_ID=(hidden)  run"),
        ] {
            assert_eq!(hide_secrets(line), saved);
        }
    }
}
