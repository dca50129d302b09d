//! Decides which leaf takes a submission, by the placement rules, and whether an application may move. It changes
//! nothing.

use heddle_plugin_sdk::Submission;
use heddle_plugin_sdk::scheduler::{Admission, App, AppId, View};

use crate::Fair;
use crate::config::{Rule, Source};
use crate::report::describe;

fn under_root(name: &str) -> String {
    if name == "root" || name.starts_with("root.") { name.into() } else { format!("root.{name}") }
}

impl Fair {
    pub(crate) fn decide_admission(
        &self,
        view: &View,
        submission: &Submission,
        existing: Option<AppId>,
    ) -> Result<Admission, String> {
        let path = match existing {
            Some(app) => self.check_move(&view[app], under_root(&submission.queue))?,
            None => {
                let placed = self.config.rules.iter().find_map(|rule| self.apply(rule, submission).transpose());
                placed.unwrap_or_else(|| Err(format!("no placement rule in {} gives it a queue", self.config.file)))?
            }
        };
        let (_, planned) = self.tree.plan(&self.config.defaults, &path)?;
        Ok(Admission { new_queues: planned.iter().map(describe).collect(), ..Admission::new(path, submission) })
    }

    /// The path that a rule gives, or `None` to leave the submission to the next.
    fn apply(&self, rule: &Rule, submission: &Submission) -> Result<Option<String>, String> {
        let parent = match rule.parent.as_ref().map(|parent| self.apply(parent, submission)).transpose()? {
            None => "root".into(),
            Some(Some(path)) if self.tree.at(&path).is_none_or(|queue| !queue.config.leaf) => path,
            Some(_) => return Ok(None),
        };
        let is_declared = |path: &String| self.tree.at(path).is_some_and(|queue| !queue.config.on_demand);
        let beneath = |name: &String| format!("{parent}.{}", name.trim().replace('.', "_dot_"));
        let path = match &rule.source {
            Source::Reject => return Err(format!("a placement rule in {} rejects it", self.config.file)),
            // A submission that names no queue arrives with this one.
            Source::Specified => Some(&submission.queue).filter(|name| *name != "default").map(|name| under_root(name)),
            Source::Fixed(name) => Some(under_root(name)),
            Source::User => Some(beneath(&submission.user)),
            Source::PrimaryGroup => {
                let lacking = || format!("user {} has no group, which the placement rules need", submission.user);
                Some(beneath(submission.groups.first().ok_or_else(lacking)?))
            }
            Source::SecondaryGroup => submission.groups.iter().skip(1).map(beneath).find(is_declared),
        };
        Ok(path.filter(|path| rule.create || is_declared(path)))
    }

    /// As in YARN, a move makes no queue, and must keep within the limits of those that the application newly enters.
    fn check_move(&self, app: &App, path: String) -> Result<String, String> {
        let target = self.tree.at(&path).ok_or_else(|| format!("there is no queue {path}"))?;
        let own: Vec<_> =
            self.apps.get(app.id).iter().flat_map(|it| self.tree.lineage(it.leaf)).map(|it| it.id).collect();
        for queue in self.tree.lineage(target.id).filter(|queue| !own.contains(&queue.id)) {
            let property = if app.active && queue.running >= queue.config.max_apps {
                "maxRunningApps"
            } else if !self.calculator.fits(&app.used, &(queue.max - queue.used)) {
                "maxResources"
            } else {
                continue;
            };
            return Err(format!("the move would pass {}", self.config.queue_setting(&queue.config, property)));
        }
        Ok(path)
    }
}
