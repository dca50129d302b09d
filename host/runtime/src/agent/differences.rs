//! Says in words how two plans for one container differ in what launch plugins can change.

use super::plan::{LaunchPlan, Mount};
use super::saved::{hide_secrets, is_secret};
use crate::sandbox::one_line;

/// One phrase for each thing that `after` does and `before` does not. None shows what looks like a secret.
pub fn differences(before: &LaunchPlan, after: &LaunchPlan) -> Vec<String> {
    let mut all = Vec::new();
    for (name, value) in after.env.iter().filter(|&(name, value)| before.env.get(name) != Some(value)) {
        all.push(if is_secret(name) { format!("sets {name}") } else { format!("sets {name}={value}") });
    }
    all.extend(before.env.keys().filter(|&name| !after.env.contains_key(name)).map(|name| format!("unsets {name}")));

    let (old, new) = (before.command(), after.command());
    // The end is the job's own command, and the start may be the executor's program.
    let end = old.iter().rev().zip(new.iter().rev()).take_while(|(old, new)| old == new).count();
    let (old, new) = (&old[..old.len() - end], &new[..new.len() - end]);
    let start = if new.starts_with(old) || old.starts_with(new) { old.len().min(new.len()) } else { 0 };
    let [old, new] = [old, new].map(|words| hide_secrets(&words[start..].join(" ")));
    match (old.is_empty(), new.is_empty()) {
        (true, true) => {}
        (true, false) => all.push(format!("wraps the command in {new}")),
        (false, true) => all.push(format!("does not wrap the command in {old}")),
        (false, false) => all.push(format!("wraps the command in {new}, not {old}")),
    }

    for (verb, these, others) in [("mounts", after, before), ("does not mount", before, after)] {
        for Mount { source, target, writable } in these.mounts().iter().filter(|it| !others.mounts().contains(it)) {
            all.push(format!("{verb} {} at {target}{}", source.display(), if *writable { ", writable" } else { "" }));
        }
    }
    all.iter().map(|phrase| one_line(phrase)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(command: &str, env: &[(&str, &str)]) -> LaunchPlan {
        LaunchPlan {
            argv: command.split(' ').map(String::from).collect(),
            env: env.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
            ..LaunchPlan::default()
        }
    }

    #[test]
    fn only_what_differs_is_told() {
        let before = plan("jail job", &[("A", "1"), ("B", "1")]);
        let after = plan("jail /w 2 job", &[("A", "2"), ("MY_TOKEN", "t")]);
        assert_eq!(
            differences(&before, &after),
            ["sets A=2", "sets MY_TOKEN", "unsets B", "wraps the command in /w 2"]
        );
        assert_eq!(differences(&before, &before), [""; 0]);
        assert_eq!(differences(&plan("/w job", &[]), &plan("job", &[])), ["does not wrap the command in /w"]);
        assert_eq!(
            differences(&plan("/w 1 job", &[]), &plan("/w 2 job", &[])),
            ["wraps the command in /w 2, not /w 1"]
        );
    }
}
