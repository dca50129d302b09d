use heddle_plugin_sdk::launch::{Adjustment, Container, Launch};
use heddle_plugin_sdk::{Invalid, Plugin, Settings, Time};

/// Each field is a setting.
#[derive(serde::Deserialize)]
#[serde(default)]
pub struct Policy {
    percent: i64,
}

impl Default for Policy {
    fn default() -> Self {
        Policy { percent: 80 }
    }
}

impl Plugin for Policy {
    const SUMMARY: &str = "Tells each container how much heap it may use";

    fn configure(settings: &mut Settings) -> Result<Self, Invalid> {
        settings.typed()
    }
}

impl Launch for Policy {
    fn adjust(&mut self, _: Time, container: &Container) -> Result<Vec<Adjustment>, String> {
        Ok(vec![Adjustment::set_env("HEAP_MB", container.size.memory_mb * self.percent / 100)])
    }
}

heddle_plugin_sdk::export!(launch Policy);

#[test]
fn the_heap_is_a_part_of_the_container() {
    let container = Container { size: heddle_plugin_sdk::Size::new(1000, 1), ..Container::default() };
    assert_eq!(Policy::default().adjust(0, &container), Ok(vec![Adjustment::set_env("HEAP_MB", "800")]));
}
