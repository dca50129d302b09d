use heddle_plugin_sdk::executor::{Container, Executor, Plan};
use heddle_plugin_sdk::{Invalid, Plugin, Settings};

/// Each field is a setting.
#[derive(serde::Deserialize)]
pub struct Policy {
    niceness: Option<i32>,
}

impl Plugin for Policy {
    const SUMMARY: &str = "Runs containers at a lower priority";

    fn configure(settings: &mut Settings) -> Result<Self, Invalid> {
        settings.typed()
    }
}

impl Executor for Policy {
    fn plan(&self, container: Container) -> Result<Plan, String> {
        let mut plan = Plan::process(container.command, container.env, "bash");
        plan.argv.splice(..0, ["nice".into(), "-n".into(), self.niceness.unwrap_or(10).to_string()]);
        Ok(plan)
    }
}

heddle_plugin_sdk::export!(executor Policy);

#[test]
fn the_niceness_is_a_setting() {
    assert_eq!(Policy::configure(&mut Settings::new([("niceness", "5")])).unwrap().niceness, Some(5));
}
