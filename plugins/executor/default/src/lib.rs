//! The `default` executor: a container is a plain process of the agent's user.

use heddle_plugin_sdk::executor::{Container, Executor, Plan};
use heddle_plugin_sdk::{Invalid, Plugin, Settings};

pub struct PlainProcess {
    shell: String,
}

impl Plugin for PlainProcess {
    const SUMMARY: &str = "Runs a container as a process of the agent's user";

    fn configure(settings: &mut Settings) -> Result<Self, Invalid> {
        // YARN's launch scripts run under Bash, and jobs' command lines rely on it.
        Ok(PlainProcess { shell: settings.text("shell").unwrap_or("bash").into() })
    }
}

impl Executor for PlainProcess {
    fn plan(&self, container: Container) -> Result<Plan, String> {
        Ok(Plan::process(container.command, container.env, &self.shell))
    }
}

heddle_plugin_sdk::export!(executor PlainProcess);

#[cfg(test)]
mod tests {
    use heddle_plugin_sdk::executor::Command;

    use super::*;

    #[test]
    fn only_a_shell_line_goes_through_a_shell() {
        let executor = PlainProcess::configure(&mut Settings::new([("shell", "dash")])).unwrap();
        for (command, argv) in [
            (Command::Argv(vec!["echo".into(), "$HOME; ls".into()]), vec!["echo", "$HOME; ls"]),
            (Command::Shell("echo $HOME".into()), vec!["dash", "-c", "echo $HOME"]),
        ] {
            let container = Container {
                id: "container_1_0001_01_000001".into(),
                user: "alice".into(),
                memory_mb: 1024,
                vcores: 1,
                command,
                env: vec![],
                work_dir: "/local".into(),
                log_dir: "/logs".into(),
            };
            assert_eq!(executor.plan(container).unwrap().argv, argv);
        }
    }
}
