use heddle_plugin_sdk::health::{Health, Probes, Verdict};
use heddle_plugin_sdk::{Invalid, Plugin, Settings, Time};

pub struct Policy {
    file: String,
}

impl Plugin for Policy {
    const SUMMARY: &str = "Takes a node out while a file exists";

    fn configure(settings: &mut Settings) -> Result<Self, Invalid> {
        let file = settings.text("file").unwrap_or("/etc/heddle/maintenance").to_owned();
        settings.need(format!("read:{file}"));
        Ok(Policy { file })
    }
}

impl Health for Policy {
    fn check(&mut self, _: Time, probes: &dyn Probes) -> Verdict {
        match probes.read_file(&self.file) {
            Ok(None) => Verdict::Healthy,
            Ok(Some(reason)) => Verdict::Unhealthy(format!("in maintenance: {reason}")),
            Err(cause) => Verdict::Unhealthy(cause),
        }
    }
}

heddle_plugin_sdk::export!(health Policy);

#[test]
fn a_node_with_no_file_is_healthy() {
    struct NoFiles;
    impl Probes for NoFiles {
        fn read_file(&self, _: &str) -> Result<Option<String>, String> {
            Ok(None)
        }
    }
    assert_eq!(Policy::configure(&mut Settings::default()).unwrap().check(0, &NoFiles), Verdict::Healthy);
}
