//! Matches the queue that a rule names against the scheduler's tree.

use heddle_plugin_sdk::Queue;
use heddle_plugin_sdk::placement::QueueTree;

use crate::variables::is_variable;

/// The full path of the leaf that `name` means, if it exists or, with `create`, could be made.
pub fn resolve(name: &str, create: bool, queues: &dyn QueueTree) -> Result<String, String> {
    let parts = parts(name)?;
    let (queue, missing) = nearest(&parts, queues)?;
    match missing {
        [] if queue.leaf => Ok(queue.path),
        [] => Err(format!("queue {} is a parent, and only a leaf takes applications", queue.path)),
        _ if create && missing.len() <= queue.creates_levels.into() => {
            Ok(format!("{}.{}", queue.path, missing.join(".")))
        }
        _ => Err(no_such_child(&queue, missing)),
    }
}

/// Fails if no submission could ever get a queue from `pattern`.
pub fn check(pattern: &str, queues: &dyn QueueTree) -> Result<(), String> {
    let parts = parts(pattern)?;
    let fixed = match parts.iter().position(|part| is_variable(part)) {
        None => return resolve(pattern, true, queues).map(drop),
        Some(0) => return Ok(()),
        Some(first_variable) => &parts[..first_variable],
    };
    match nearest(fixed, queues)? {
        (queue, []) if queue.leaf => Err(format!("queue {} is a leaf, so no queue can be under it", queue.path)),
        (_, []) => Ok(()),
        (queue, missing) if missing.len() < queue.creates_levels.into() => Ok(()),
        (queue, missing) => Err(no_such_child(&queue, missing)),
    }
}

fn parts(name: &str) -> Result<Vec<&str>, String> {
    let parts: Vec<_> = name.split('.').map(str::trim).collect();
    if parts.contains(&"") { Err(format!("the queue name {name:?} has an empty part")) } else { Ok(parts) }
}

/// The deepest queue that exists along `parts`, and the parts beyond it. The first may be a short name.
fn nearest<'a>(parts: &'a [&'a str], queues: &dyn QueueTree) -> Result<(Queue, &'a [&'a str]), String> {
    let mut found = queues.find(parts[0]);
    if found.len() > 1 {
        let paths: Vec<_> = found.iter().map(|queue| queue.path.as_str()).collect();
        return Err(format!("the queue name {} is ambiguous: it could be {}", parts[0], paths.join(" or ")));
    }
    let mut queue = found.pop().ok_or_else(|| format!("there is no queue named {}", parts[0]))?;
    let mut rest = &parts[1..];
    while let [name, beyond @ ..] = rest {
        let path = format!("{}.{name}", queue.path);
        let Some(child) = queues.find(&path).into_iter().find(|child| child.path == path) else { break };
        (queue, rest) = (child, beyond);
    }
    Ok((queue, rest))
}

fn no_such_child(parent: &Queue, missing: &[&str]) -> String {
    format!("there is no queue {}.{}, and it cannot be made on demand", parent.path, missing.join("."))
}
