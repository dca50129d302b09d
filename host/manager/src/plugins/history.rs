//! One installed plugin's versions, and which is in force where. This is the stored form too.

use std::hash::{DefaultHasher, Hash, Hasher};

use heddle_core::Time;
use heddle_proto::v1;
use serde::{Deserialize, Serialize};

const MAX_VERSIONS: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Version {
    pub digest: String,
    pub version: String,
    pub size_bytes: u64,
    pub signature: String,
    pub installed: Time,
    pub user: String,
    /// What was in force when it was installed, and so is what a rollback goes to.
    pub replaced: Option<String>,
    pub retired: Option<String>,
    /// Why its last trial was stopped, if it was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stopped: Option<Harm>,
    /// Where it came from, if that was a registry.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub source: String,
    /// The admin insisted on it, so its trial is never stopped.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub forced: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Harm {
    /// One node that it happened on.
    pub node: String,
    /// It names that node.
    pub cause: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Trial {
    pub digest: String,
    /// Sorted.
    pub nodes: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct History {
    /// The oldest first.
    pub versions: Vec<Version>,
    pub current: Option<String>,
    pub trial: Option<Trial>,
    /// When a version was last chosen, by installing or naming it.
    pub since: Time,
}

impl History {
    fn find(&self, digest: Option<&String>) -> Option<&Version> {
        self.versions.iter().find(|version| Some(&version.digest) == digest)
    }

    /// The version for a node, or for the manager, and then the one that stands in for it.
    pub fn serving(&self, node: Option<&str>) -> impl Iterator<Item = &Version> {
        let is_chosen =
            |trial: &&Trial| node.is_some_and(|node| trial.nodes.binary_search_by(|n| (**n).cmp(node)).is_ok());
        let first =
            self.find(self.trial.as_ref().filter(is_chosen).map(|trial| &trial.digest).or(self.current.as_ref()));
        first.into_iter().chain(first.and_then(|first| self.find(first.replaced.as_ref())))
    }

    /// With `nodes`, only for those.
    pub fn install(&mut self, mut new: Version, nodes: Option<Vec<String>>) {
        self.since = new.installed;
        let is_widening = self.trial.take().is_some_and(|trial| trial.digest == new.digest);
        let good = self.serving(None).find(|old| old.digest != new.digest && old.retired.is_none());
        new.replaced = good.map(|old| old.digest.clone());
        // The nodes that have it already then have nothing to restart.
        if let Some(same) = self.find(Some(&new.digest)).filter(|_| is_widening) {
            new.installed = same.installed;
        }
        match nodes.filter(|_| self.current.as_ref() != Some(&new.digest)) {
            Some(nodes) => self.trial = Some(Trial { digest: new.digest.clone(), nodes }),
            None => self.current = Some(new.digest.clone()),
        }
        self.versions.retain(|old| old.digest != new.digest);
        let needed = [self.current.clone(), new.replaced.clone()];
        self.versions.push(new);
        if self.versions.len() > MAX_VERSIONS {
            let oldest = self.versions.iter().position(|old| !needed.contains(&Some(old.digest.clone())));
            self.versions.remove(oldest.unwrap_or(0));
        }
    }

    /// The version on trial and its nodes, unless the admin has insisted on it.
    pub fn watched_trial(&self) -> Option<&Trial> {
        self.trial.as_ref().filter(|trial| self.find(Some(&trial.digest)).is_some_and(|version| !version.forced))
    }

    /// Gives the trial's nodes what the others have.
    pub fn stop_trial(&mut self, harm: Harm) {
        let digest = self.trial.take().map(|trial| trial.digest);
        if let Some(version) = self.versions.iter_mut().find(|version| Some(&version.digest) == digest.as_ref()) {
            version.stopped = Some(harm);
        }
    }

    pub fn harm_of(&self, digest: &String) -> Option<&Harm> {
        self.find(Some(digest))?.stopped.as_ref()
    }

    /// Fails unless `expected` starts the digest on trial or, with no trial, the one in force. Empty stands for none.
    pub fn check_serving(&self, expected: &str) -> Result<(), String> {
        let newest = self.find(self.trial.as_ref().map(|trial| &trial.digest).or(self.current.as_ref()));
        let place = if self.trial.is_some() { "on trial" } else { "in force" };
        let found = match newest {
            None if expected.is_empty() => return Ok(()),
            Some(it) if !expected.is_empty() && it.digest.starts_with(expected) => return Ok(()),
            None => "no installed version is in force".into(),
            Some(it) => format!("version {} ({:.12}) is {place}", it.version, it.digest),
        };
        let expected = if expected.is_empty() { "none" } else { expected };
        Err(format!("{found} now, where {expected:.12} was expected"))
    }

    /// `to` is the start of a digest, or empty for one step back. It may give a warning.
    pub fn roll_back(&mut self, to: &str, now: Time) -> Result<Option<String>, String> {
        if !to.is_empty() {
            let mut matches = self.versions.iter_mut().filter(|version| version.digest.starts_with(to));
            let (Some(version), None) = (matches.next(), matches.next()) else {
                return Err(format!(
                    "{to:?} is not the start of exactly one of its digests; see `heddle plugin history`"
                ));
            };
            (version.retired, version.stopped, self.since) = (None, None, now);
            (self.current, self.trial) = (Some(version.digest.clone()), None);
        } else if self.trial.take().is_none() {
            let current = self.find(self.current.as_ref()).ok_or("no version of it is in force")?;
            if current.replaced.is_some() && self.find(current.replaced.as_ref()).is_none() {
                self.current = None;
                return Ok(Some(format!(
                    "only {MAX_VERSIONS} versions are kept, and the one before is gone; --to puts any other in force"
                )));
            }
            self.current = current.replaced.clone();
        }
        Ok(None)
    }

    pub fn message(&self, kind: String, name: String) -> v1::PluginHistory {
        let History { versions, current, trial, .. } = self.clone();
        let version =
            |Version { digest, version, size_bytes, installed, user, replaced, retired, stopped, source, .. }| {
                v1::plugin_history::Version {
                    digest,
                    version,
                    size_bytes,
                    installed,
                    user,
                    retired: retired.unwrap_or_default(),
                    replaced: replaced.unwrap_or_default(),
                    stopped: stopped.map(|harm| harm.cause).unwrap_or_default(),
                    source,
                }
            };
        let (trial, trial_nodes) = trial.map(|trial| (trial.digest, trial.nodes)).unwrap_or_default();
        let (versions, current) = (versions.into_iter().map(version).collect(), current.unwrap_or_default());
        v1::PluginHistory { kind, name, versions, current, trial, trial_nodes }
    }
}

/// A share of `nodes`, rounded up. It is spread without regard to their names, and a larger share includes a smaller.
pub fn choose(mut nodes: Vec<String>, percent: u32, digest: &str) -> Vec<String> {
    nodes.sort_by_cached_key(|node| fingerprint(&(digest, node)));
    nodes.truncate((nodes.len() * percent as usize).div_ceil(100));
    nodes.sort();
    nodes
}

pub fn fingerprint(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays steps such as `a` (install), `a?` (try on the node `n`), `<` (roll back), `<a`, `!` (retire) and `x` (stop).
    fn play(steps: &str) -> Result<History, String> {
        let mut history = History::default();
        for step in steps.split(' ') {
            let new = Version { digest: step.trim_end_matches('?').to_owned(), ..Version::default() };
            match step.strip_prefix('<') {
                Some(to) => _ = history.roll_back(to, 0)?,
                None if step == "x" => history.stop_trial(Harm { node: "n".into(), cause: "it hurt n".into() }),
                None if step == "!" => history.versions.last_mut().unwrap().retired = Some("it trapped".into()),
                None => history.install(new, step.ends_with('?').then(|| vec!["n".into()])),
            }
        }
        Ok(history)
    }

    #[test]
    fn each_node_has_a_version_and_the_one_that_it_replaced() {
        for (case, steps, chosen, others) in [
            ("an upgrade", "a b", "ba", "ba"),
            ("a rollback", "a b c <", "ba", "ba"),
            ("past the first", "a <", "", ""),
            ("what was rolled back does not return", "a b < c <", "a", "a"),
            ("nor does what was retired", "a b ! c", "ca", "ca"),
            ("the same again", "a b b", "ba", "ba"),
            ("to a digest", "a b c <a", "a", "a"),
            ("a trial", "a b?", "ba", "a"),
            ("a first trial", "a?", "a", ""),
            ("a trial that is widened", "a b? b", "ba", "ba"),
            ("a trial that is ended", "a b c? <", "ba", "ba"),
            ("a trial that is stopped", "a b c? x", "ba", "ba"),
            ("what was stopped does not return", "a b? x c <", "a", "a"),
            ("past the oldest that is kept", "a b c d e f g h i < < < < < < < <", "", ""),
            ("trials do not push out what serves", "a b? c? d? e? f? g? h? i? j?", "ja", "a"),
        ] {
            let history = play(steps).unwrap();
            let serving = |node| history.serving(Some(node)).map(|version| &*version.digest).collect::<String>();
            assert_eq!([serving("n"), serving("m")], [chosen, others], "{case}");
            assert!(history.versions.len() <= MAX_VERSIONS, "{case}");
        }
    }

    #[test]
    fn a_rollback_with_nowhere_to_go_is_refused() {
        for (steps, cause) in [("a < <", "no version"), ("a <z", "exactly one"), ("ab ac <a", "exactly one")] {
            assert!(play(steps).unwrap_err().contains(cause), "{steps}");
        }
    }

    #[test]
    fn a_stop_is_remembered_until_the_version_is_tried_or_named_again() {
        for (steps, is_stopped) in [("a b? x", true), ("a b? x c", true), ("a b? x b?", false), ("a b? x <b", false)] {
            assert_eq!(play(steps).unwrap().harm_of(&"b".into()).is_some(), is_stopped, "{steps}");
        }
    }

    #[test]
    fn a_larger_share_includes_a_smaller() {
        let nodes: Vec<_> = (0..30).map(|node| format!("h{node}:1")).collect();
        let [few, half] = [1, 50].map(|percent| choose(nodes.clone(), percent, "digest"));
        assert_eq!((few.len(), half.len()), (1, 15));
        assert!(half.contains(&few[0]));
    }
}
