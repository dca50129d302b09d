//! Runs the `launch` plugins on a plan for each container. No executor is asked: a workload has no commands, so every
//! plan is the plainest that there is.

use anyhow::Result;
use heddle_bundled::executors::IN_IMAGE;
use heddle_config::Config;
use heddle_core::{Cluster, Grant};
use heddle_runtime::agent::{AgentPlugins, Command, ContainerSpec, LaunchPlan, Moment, differences};
use heddle_runtime::{Installed, Kind, PluginInfo, Runtime};

pub struct Launches {
    plugins: AgentPlugins,
    /// The name of the nodes' own.
    executor: String,
}

impl Launches {
    /// `None` if no launch plugin would be in force. It reads the config as an agent that is root would.
    pub fn start(runtime: &Runtime, config: &Config, installed: Vec<Installed>) -> Result<Option<Launches>> {
        let has_files = config.dir().is_some_and(|dir| dir.join("plugins").is_dir());
        let is_given = installed.iter().any(|plugin| plugin.kind == Kind::Launch);
        if !has_files && !is_given {
            return Ok(None);
        }
        let plugins = match AgentPlugins::load_with(runtime, config, installed, Vec::new) {
            Ok(plugins) => plugins,
            Err(cause) if is_given => return Err(cause),
            // The folder may be for a manager alone.
            Err(cause) => {
                tracing::warn!("no launch plugin is run, since an agent would refuse this config: {cause:#}");
                return Ok(None);
            }
        };
        let has_any = plugins.report().iter().any(|plugin| plugin.kind == Kind::Launch && plugin.active);
        let executor = plugins.executor_grants().into_iter().map(|(name, _)| name).next().unwrap_or_default();
        Ok(has_any.then_some(Launches { plugins, executor }))
    }

    /// Says what the plugins change, or why the launch fails.
    pub fn launch(&self, cluster: &Cluster, grant: &Grant, user: &str) -> Result<Vec<String>, String> {
        let size = cluster.settings().resources.name(&grant.size);
        let spec = ContainerSpec {
            id: grant.id.to_string(),
            user: user.into(),
            memory_mb: size.memory_mb as u64,
            vcores: size.vcores as u64,
            command: Command::Argv(vec![if grant.master { "am" } else { "task" }.into()]),
            env: Vec::new(),
            work_dir: "/work".into(),
            log_dir: "/logs".into(),
            executor: String::new(),
        };
        let others = size.others.into_iter().filter(|&(_, amount)| amount > 0).collect();
        let moment = Moment { now_ms: cluster.wall_time(), master: grant.master, others, ..Moment::default() };
        let plain = LaunchPlan::of(&spec);
        let before = if self.executor == IN_IMAGE { plain.in_image() } else { plain };
        let after = self.plugins.adjust(&spec, &moment, &self.executor, before.clone());
        Ok(differences(&before, &after.map_err(|error| error.to_string())?))
    }

    pub fn plugins(&self) -> impl Iterator<Item = PluginInfo> {
        self.plugins.report().into_iter().filter(|plugin| plugin.kind == Kind::Launch)
    }
}
