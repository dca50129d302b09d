//! Whom a container may run as, and what its cgroup holds it to. The `linux`, `oci` and `wasi` executors share this file
//! and its keys, so that a user who is banned from one is banned from all.

use heddle_plugin_sdk::executor::{Cpu, Plan, User};
use heddle_plugin_sdk::{Invalid, Settings};

/// The three keys about users are those of YARN's `container-executor.cfg`, with this before them.
pub const PREFIX: &str = "yarn.nodemanager.linux-container-executor.";

const DEFAULT_BANNED: [&str; 4] = ["yarn", "mapred", "hdfs", "bin"];

pub struct Rules {
    banned: Vec<String>,
    /// Those to whom the minimum id does not apply.
    system_users: Vec<String>,
    min_uid: u32,
    /// The one user that every container runs as, if there is one.
    local_user: Option<String>,
    /// `None` for no cgroup.
    max_processes: Option<u32>,
    cpu: Cpu,
}

/// `true` or `false`, in any case.
pub fn flag(settings: &Settings, key: &str, default: bool) -> Result<bool, Invalid> {
    let parse = |text: &str| text.to_ascii_lowercase().parse().map_err(|_| Invalid::new(key, "expected true or false"));
    settings.text(key).map_or(Ok(default), parse)
}

impl Rules {
    pub fn read(settings: &mut Settings) -> Result<Rules, Invalid> {
        let key = |name: &str| format!("{PREFIX}{name}");
        let list = |name| settings.list(&key(name)).into_iter().map(String::from).collect::<Vec<_>>();
        let has_banned = settings.raw(&key("banned.users")).is_some();
        let local_user = settings.text(&key("nonsecure-mode.local-user")).unwrap_or("nobody").to_owned();
        let max_processes = settings.parse::<std::num::NonZeroU32>(&key("cgroups.max-processes"))?;
        let is_strict = flag(settings, &key("cgroups.strict-resource-usage"), false)?;
        let rules = Rules {
            banned: if has_banned { list("banned.users") } else { DEFAULT_BANNED.map(String::from).into() },
            system_users: list("allowed.system.users"),
            min_uid: settings.parse(&key("min.user.id"))?.unwrap_or(1000),
            local_user: flag(settings, &key("nonsecure-mode.limit-users"), false)?.then_some(local_user),
            max_processes: flag(settings, &key("cgroups.enabled"), true)?
                .then(|| max_processes.map_or(10_000, u32::from)),
            cpu: if is_strict { Cpu::Strict } else { Cpu::Weighted },
        };
        settings.need("switch-user");
        if rules.max_processes.is_some() {
            settings.need("cgroups");
        }
        Ok(rules)
    }

    pub fn apply(&self, submitter: &str, mut plan: Plan) -> Result<Plan, String> {
        let name = self.local_user.as_deref().unwrap_or(submitter).to_owned();
        if self.banned.contains(&name) {
            return Err(format!("Requested user {name} is banned; see {PREFIX}banned.users"));
        }
        let min_uid = if self.system_users.contains(&name) { 0 } else { self.min_uid };
        plan.user = Some(User { name, min_uid });
        if self.max_processes.is_some() {
            (plan.limit_memory, plan.cpu, plan.max_processes) = (true, Some(self.cpu), self.max_processes);
        }
        Ok(plan)
    }
}
