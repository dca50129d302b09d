use heddle_plugin_sdk::fit::{Ask, Fact, Fit, Node, Verdict};
use heddle_plugin_sdk::{Invalid, Plugin, Settings, Time};

/// Each field is a setting.
#[derive(serde::Deserialize)]
#[serde(default)]
pub struct Policy {
    attribute: String,
}

impl Default for Policy {
    fn default() -> Self {
        Policy { attribute: "rm.yarn.io/spot".into() }
    }
}

impl Plugin for Policy {
    const SUMMARY: &str = "Keeps AMs off spot nodes, and prefers those for other containers";

    fn configure(settings: &mut Settings) -> Result<Self, Invalid> {
        settings.typed()
    }
}

impl Fit for Policy {
    /// A fact that is not named here is shown to `judge` as empty, zero or false.
    fn reads(&self) -> Vec<Fact> {
        vec![Fact::Master]
    }

    fn judge(&mut self, _: Time, ask: &Ask, node: &Node) -> Verdict {
        match node.attribute(&self.attribute) {
            Some("true") if ask.master => Verdict::veto("an AM must not run on a spot node"),
            Some("true") => Verdict::score(1),
            _ => Verdict::allow(),
        }
    }
}

heddle_plugin_sdk::export!(fit Policy);

#[test]
fn a_spot_node_takes_tasks_and_no_am() {
    let attributes = vec![heddle_plugin_sdk::Property::new("rm.yarn.io/spot", "true")];
    let spot = Node { attributes, ..Node::default() };
    assert_eq!(Policy::default().judge(0, &Ask::default(), &spot), Verdict::score(1));
    assert!(Policy::default().judge(0, &Ask { master: true, ..Ask::default() }, &spot).veto.is_some());
}
