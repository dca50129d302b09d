//! Gives a queue that is made on demand its settings, from its parent's templates.

use super::queue::Origin;
use super::source::Problem;
use super::{Config, Creation, QueueConfig, count, keys};

impl Config {
    /// The settings of a new child of `parent`. Fails if the template has a value that cannot be used.
    pub fn child_on_demand(&self, parent: &QueueConfig, name: &str, leaf: bool) -> Result<QueueConfig, String> {
        let (child, problems) = self.source.trial(|| read_child(self, parent, name, leaf));
        match problems.into_iter().find(|problem| problem.fatal) {
            Some(problem) => Err(format!("queue {} cannot be made: {}", child.path, problem.invalid)),
            None => Ok(child),
        }
    }
}

fn read_child(config: &Config, parent: &QueueConfig, name: &str, leaf: bool) -> QueueConfig {
    let path = format!("{}.{name}", parent.path);
    let Creation::Flexible { levels, .. } = parent.creation else {
        let prefixes = vec![format!("{}.leaf-queue-template.", parent.path)];
        return QueueConfig::read(config, path, prefixes, Some(parent), true, Origin::Managed);
    };
    let kind = if leaf { "leaf-template" } else { "parent-template" };
    let templates = [kind, "template"].into_iter().flat_map(|template| {
        wildcards(&parent.path).map(move |pattern| format!("{pattern}.auto-queue-creation-v2.{template}."))
    });
    // The parent's plain template is listed again at the end, as the place to suggest for a property that is unset.
    let suggested = format!("{}.auto-queue-creation-v2.{kind}.", parent.path);
    let prefixes = [format!("{path}.")].into_iter().chain(templates).chain([suggested]).collect();
    let mut child = QueueConfig::read(config, path, prefixes, Some(parent), leaf, Origin::Flexible);
    if !leaf {
        let max_queues = config.source.scope(child.prefixes.clone()).integer("auto-queue-creation-v2.max-queues");
        child.creation = Creation::Flexible { max_queues: max_queues.map_or(1000, count), levels: levels - 1 };
    }
    child
}

/// `root.a.b`, then `root.a.*`, then `root.*.*`.
fn wildcards(path: &str) -> impl Iterator<Item = String> {
    let parts: Vec<_> = path.split('.').collect();
    (0..parts.len()).map(move |stars| parts[..parts.len() - stars].join(".") + &".*".repeat(stars))
}

/// Tries the templates of `parent` on an imagined child at each level, which also marks their keys as read.
pub(super) fn check(config: &Config, parent: &QueueConfig) {
    if parent.creation.levels() == 0 {
        return;
    }
    let ((), problems) = config.source.trial(|| {
        read_child(config, parent, "*", true);
        if parent.creation.levels() > 1 {
            check(config, &read_child(config, parent, "*", false));
        }
    });
    if matches!(parent.creation, Creation::Flexible { .. }) {
        mark_keys_of_future_queues(config, parent);
    }
    // YARN starts with a bad flexible template, and fails only the submissions that need it.
    let managed = matches!(parent.creation, Creation::Managed { .. });
    for Problem { fatal, invalid } in problems {
        config.source.keep(Problem { fatal: fatal && managed, invalid });
    }
}

/// A flexible queue also takes the keys that are set under its own path, though it does not exist yet.
fn mark_keys_of_future_queues(config: &Config, parent: &QueueConfig) {
    let keys = config.source.scope(vec![format!("{}.", parent.path)]);
    for name in keys.properties_under("") {
        let child = keys::split(name).and_then(|(path, _)| path.split('.').next()).filter(|child| !child.is_empty());
        if child.is_some_and(|child| !parent.children.iter().any(|configured| configured == child)) {
            keys.raw(name);
        }
    }
}
