//! How the audit log names an admin's change, whichever protocol it came by.

use heddle_core::Drain;
use heddle_manager_core::NodeChange;

use super::Amendment;

pub struct Action {
    pub name: &'static str,
    pub subject: String,
}

fn joined(parts: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(parts).join(", ")
}

fn pace(drain: Option<Drain>) -> String {
    match drain.map(|drain| drain.timeout_s) {
        None => "at once".into(),
        Some(None) => "after a drain".into(),
        Some(Some(..0)) => "after a drain with no limit".into(),
        Some(Some(seconds)) => format!("after a drain of at most {seconds} s"),
    }
}

impl Action {
    /// `subject` must hold no secret.
    pub fn new(name: &'static str, subject: impl Into<String>) -> Action {
        Action { name, subject: subject.into() }
    }

    pub fn refresh_nodes(drain: Option<Drain>) -> Action {
        Action::new("RefreshNodes", format!("excluded nodes leave {}", pace(drain)))
    }

    pub fn on_nodes(change: &NodeChange) -> Action {
        match change {
            NodeChange::Decommission { target, drain } => {
                Action::new("Decommission", format!("{target} {}", pace(*drain)))
            }
            NodeChange::Recommission { target } => Action::new("Recommission", target.to_string()),
            NodeChange::Resize { target, size, overcommit_timeout_ms } => {
                let mut parts = vec![format!("{target} to memory-mb={}, vcores={}", size.memory_mb, size.vcores)];
                parts.extend(size.others.iter().map(|(name, amount)| format!("{name}={amount}")));
                parts.extend(overcommit_timeout_ms.map(|ms| format!("killing what does not fit after {ms} ms")));
                Action::new("ResizeNode", joined(parts))
            }
            NodeChange::AddLabels(labels) => {
                let each = labels.iter().map(|(name, exclusive)| format!("{name}(exclusive={exclusive})"));
                Action::new("AddLabels", joined(each))
            }
            NodeChange::RemoveLabels(labels) => Action::new("RemoveLabels", labels.join(", ")),
            NodeChange::Label(labels) => {
                Action::new("LabelNodes", joined(labels.iter().map(|(target, label)| format!("{target}={label}"))))
            }
            NodeChange::UpdateAttributes { host, set, remove } => {
                let set = set.iter().map(|(name, value)| format!("set {name}={value}"));
                let changes = joined(set.chain(remove.iter().map(|name| format!("remove {name}"))));
                Action::new("UpdateAttributes", format!("{host}: {changes}"))
            }
        }
    }

    pub fn on_queue_settings(Amendment { set, unset, reset, version, only_check }: &Amendment) -> Action {
        let mut parts = Vec::new();
        if *only_check {
            parts.push("only check".to_owned());
        }
        parts.extend(version.map(|version| format!("at version {version}")));
        if *reset {
            parts.push("drop all earlier changes".into());
        }
        parts.extend(set.iter().map(|(key, value)| format!("set {key}={value}")));
        parts.extend(unset.iter().map(|key| format!("unset {key}")));
        Action::new("ChangeQueueSettings", joined(parts))
    }
}

#[cfg(test)]
mod tests {
    use heddle_core::{Amounts, Target};

    use super::*;

    #[test]
    fn a_change_of_nodes_is_audited_with_all_that_it_asks_for() {
        let target = || "h:1".parse::<Target>().unwrap();
        let size = Amounts { memory_mb: 2, vcores: 1, others: [("yarn.io/gpu".into(), 4)].into() };
        for (change, name, subject) in [
            (
                NodeChange::Decommission { target: target(), drain: Some(Drain { timeout_s: Some(5) }) },
                "Decommission",
                "h:1 after a drain of at most 5 s",
            ),
            (
                NodeChange::Resize { target: target(), size, overcommit_timeout_ms: Some(9) },
                "ResizeNode",
                "h:1 to memory-mb=2, vcores=1, yarn.io/gpu=4, killing what does not fit after 9 ms",
            ),
            (NodeChange::AddLabels(vec![("gpu".into(), true)]), "AddLabels", "gpu(exclusive=true)"),
        ] {
            let action = Action::on_nodes(&change);
            assert_eq!((action.name, action.subject.as_str()), (name, subject));
        }
    }
}
