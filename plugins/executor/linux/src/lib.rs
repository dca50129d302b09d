//! The `linux` executor: a container is a process of the user who submitted it, in a cgroup of its own.

mod rules;

use heddle_plugin_sdk::executor::{Container, Executor, Plan};
use heddle_plugin_sdk::{Invalid, Plugin, Settings};

use crate::rules::Rules;

pub struct Linux {
    rules: Rules,
    shell: String,
}

impl Plugin for Linux {
    const SUMMARY: &str = "Runs a container as the user who submitted it, in a cgroup";
    const HADOOP_PREFIXES: &[&str] = &[rules::PREFIX];

    fn configure(settings: &mut Settings) -> Result<Self, Invalid> {
        Ok(Linux { rules: Rules::read(settings)?, shell: settings.text("shell").unwrap_or("bash").into() })
    }
}

impl Executor for Linux {
    fn plan(&self, container: Container) -> Result<Plan, String> {
        self.rules.apply(&container.user, Plan::process(container.command, container.env, &self.shell))
    }
}

heddle_plugin_sdk::export!(executor Linux);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rules_say_whom_a_container_runs_as() {
        for (case, pairs, submitter, expected) in [
            ("by default", &[][..], "alice", Some(("alice", 1000))),
            ("one of Hadoop's own", &[], "hdfs", None),
            ("another list", &[("banned.users", "alice")], "hdfs", Some(("hdfs", 1000))),
            ("a system user", &[("allowed.system.users", "ci, www")], "www", Some(("www", 0))),
            ("one for all", &[("nonsecure-mode.limit-users", "TRUE")], "alice", Some(("nobody", 1000))),
        ] {
            let mut settings =
                Settings::new(pairs.iter().map(|(key, value)| (format!("{}{key}", rules::PREFIX), *value)));
            let user =
                Rules::read(&mut settings).unwrap().apply(submitter, Plan::default()).ok().and_then(|plan| plan.user);
            assert_eq!(user.as_ref().map(|user| (user.name.as_str(), user.min_uid)), expected, "{case}");
        }
    }
}
