//! Reads the allocation file, after YARN's `AllocationFileParser` and `AllocationFileQueueParser`.

use std::collections::BTreeSet;

use heddle_plugin_sdk::scheduler::Resources;
use heddle_plugin_sdk::{Invalid, Settings};
use roxmltree::{Document, Node, ParsingOptions};

use super::amounts::number;
use super::xml::{Reader, elements, raw_text};
use super::{Amounts, Config, Policy, QueueConfig, key, rules};

/// Bounds the recursion over the tree, since a plugin's stack is small.
const MAX_DEPTH: usize = 100;

const TOP_LEVEL: &[&str] = &[
    "queue",
    "user",
    "userMaxAppsDefault",
    "queueMaxAppsDefault",
    "queueMaxResourcesDefault",
    "queueMaxAMShareDefault",
    "defaultQueueSchedulingPolicy",
    "defaultMinSharePreemptionTimeout",
    "defaultFairSharePreemptionTimeout",
    "defaultFairSharePreemptionThreshold",
    "queuePlacementPolicy",
];

const IN_QUEUE: &[&str] = &[
    "queue",
    "weight",
    "minResources",
    "maxResources",
    "maxChildResources",
    "maxContainerAllocation",
    "maxRunningApps",
    "maxAMShare",
    "schedulingPolicy",
    "aclSubmitApps",
    "aclAdministerApps",
    "minSharePreemptionTimeout",
    "fairSharePreemptionTimeout",
    "fairSharePreemptionThreshold",
    "allowPreemptionFrom",
];

/// Fills in `config`, and gives the queues, each before its children.
pub fn read(text: &str, config: &mut Config, settings: &mut Settings) -> Result<Vec<QueueConfig>, Invalid> {
    let options = ParsingOptions { allow_dtd: true, ..ParsingOptions::default() };
    let document = Document::parse_with_options(text, options).map_err(|error| {
        Invalid::new(key("allocation.file"), format!("{}:{}: malformed XML: {error}", config.file, error.pos().row))
    })?;
    let (top, reader) = (document.root_element(), &mut Reader { file: config.file.clone(), settings });
    if top.tag_name().name() != "allocations" {
        reader.refuse(top, "the outermost element must be <allocations>");
        return Ok(vec![config.defaults.queue("root".into(), None)]);
    }
    elements(top).for_each(|(name, element)| read_top_level(reader, config, name, element));

    let mut queues = Vec::new();
    let root = config.defaults.queue("root".into(), None);
    let is_root = |element: &Node| element.attribute("name").is_some_and(|it| it.trim().eq_ignore_ascii_case("root"));
    match children(top).find(is_root) {
        Some(element) if children(top).count() > 1 => {
            reader.refuse(element, "no other queue can stand beside root; put the others inside it");
            queues.push(root);
        }
        Some(element) => read_queue(reader, config, root, element, &mut queues),
        None => read_children(reader, config, root, top, &mut queues),
    }
    Ok(queues)
}

fn children<'a, 'x>(parent: Node<'a, 'x>) -> impl Iterator<Item = Node<'a, 'x>> {
    elements(parent).filter(|(name, _)| ["queue", "pool"].contains(name)).map(|(_, element)| element)
}

fn read_top_level(reader: &mut Reader, config: &mut Config, name: &str, element: Node) {
    let Config { defaults, types, .. } = config;
    let starvation = &mut defaults.starvation;
    match name {
        "queue" | "pool" => {}
        "userMaxAppsDefault" => reader.set(&mut defaults.user_max_apps, element, count),
        "queueMaxAppsDefault" => reader.set(&mut defaults.queue_max_apps, element, count),
        "queueMaxResourcesDefault" => reader.set(&mut defaults.max, element, |it| Amounts::UNLIMITED.with(it, types)),
        "queueMaxAMShareDefault" => reader.set(&mut defaults.master_share, element, master_share),
        "defaultMinSharePreemptionTimeout" => reader.set(&mut starvation.below_minimum_ms, element, timeout),
        "defaultFairSharePreemptionTimeout" => reader.set(&mut starvation.below_share_ms, element, timeout),
        // The old name yields to the new one.
        "fairSharePreemptionTimeout" if starvation.below_share_ms.is_some() => {}
        "fairSharePreemptionTimeout" => reader.set(&mut starvation.below_share_ms, element, timeout),
        "defaultFairSharePreemptionThreshold" => reader.set(&mut starvation.threshold, element, fraction),
        "defaultQueueSchedulingPolicy" | "defaultQueueSchedulingMode" => {
            reader.set(&mut defaults.policy, element, |text| match policy(text)? {
                Policy::Fifo => Err("fifo cannot be the default, since it is only for leaves".into()),
                policy => Ok(policy),
            });
        }
        "queuePlacementPolicy" => config.rules = rules::read(reader, element),
        "user" => {
            let user = element.attribute("name").unwrap_or_default();
            for (name, property) in elements(element) {
                match name {
                    "maxRunningApps" => {
                        reader.set(config.max_apps_by_user.entry(user.into()).or_default(), property, count)
                    }
                    _ => reader.skip(property, &["maxRunningApps"]),
                }
            }
        }
        _ => reader.skip(element, TOP_LEVEL),
    }
}

fn read_queue(reader: &mut Reader, config: &Config, mut queue: QueueConfig, element: Node, all: &mut Vec<QueueConfig>) {
    let is_parent = element.attribute("type").is_some_and(|kind| kind.eq_ignore_ascii_case("parent"));
    queue.leaf &= !is_parent && children(element).next().is_none();
    let maximum = |text: &str| Amounts::UNLIMITED.with(text, &config.types);
    for (name, property) in elements(element) {
        let starvation = &mut queue.starvation;
        match name {
            "queue" | "pool" => {}
            "weight" => reader.set(&mut queue.weight, property, |text| Ok(number(text)?.max(0.0))),
            "minResources" => reader.set(&mut queue.min, property, |text| Amounts::NONE.with(text, &config.types)),
            "maxResources" => reader.set(&mut queue.max, property, maximum),
            "maxChildResources" => reader.set(&mut queue.child_max, property, |text| maximum(text).map(Some)),
            "maxContainerAllocation" => reader.set(&mut queue.max_allocation, property, |text| match maximum(text)? {
                amounts if amounts.has_fractions() => Err("this cannot be a percentage".into()),
                amounts => Ok(Some(amounts)),
            }),
            "maxRunningApps" => reader.set(&mut queue.max_apps, property, count),
            "maxAMShare" if !queue.leaf => reader.warn(property, "this has no effect on a parent"),
            "maxAMShare" => reader.set(&mut queue.master_share, property, master_share),
            "schedulingPolicy" | "schedulingMode" => {
                reader.set(&mut queue.policy, property, |text| match policy(text)? {
                    Policy::Fifo if !queue.leaf => {
                        Err(format!("fifo is only for leaves, and {} is a parent", queue.path))
                    }
                    policy => Ok(policy),
                })
            }
            "aclSubmitApps" => queue.submit_acl = raw_text(property),
            "aclAdministerApps" => queue.admin_acl = raw_text(property),
            "minSharePreemptionTimeout" => reader.set(&mut starvation.below_minimum_ms, property, timeout),
            "fairSharePreemptionTimeout" => reader.set(&mut starvation.below_share_ms, property, timeout),
            "fairSharePreemptionThreshold" => reader.set(&mut starvation.threshold, property, fraction),
            "allowPreemptionFrom" => queue.preemptable &= raw_text(property).trim().eq_ignore_ascii_case("true"),
            _ => reader.skip(property, IN_QUEUE),
        }
    }
    let [min, max] = [queue.min, queue.max].map(|amounts| amounts.of(&Resources::ZERO));
    if !queue.max.has_fractions() && !min.fits_in(&max) {
        reader.warn(element, format!("the maxResources of {} are below its minResources, which apply", queue.path));
    } else if !queue.max.has_fractions() && max.memory_mb().min(max.vcores()) == 0 {
        reader.warn(element, format!("{} can run nothing, as its maxResources lack memory or vcores", queue.path));
    }
    read_children(reader, config, queue, element, all);
}

fn read_children(reader: &mut Reader, config: &Config, queue: QueueConfig, element: Node, all: &mut Vec<QueueConfig>) {
    all.push(queue.clone());
    let mut seen = BTreeSet::new();
    // As in YARN, the last of two with one name counts.
    for child in children(element).collect::<Vec<_>>().into_iter().rev() {
        let name = child.attribute("name").unwrap_or_default().trim();
        if name.is_empty() || name.contains('.') {
            reader.refuse(child, format!("a queue needs a name with no dot in it, not {name:?}"));
        } else if queue.path.split('.').count() >= MAX_DEPTH {
            reader.refuse(child, format!("queues cannot be more than {MAX_DEPTH} levels deep"));
        } else if !seen.insert(name) {
            reader.warn(child, format!("this has no effect: {}.{name} is defined again further down", queue.path));
        } else {
            read_queue(
                reader,
                config,
                config.defaults.queue(format!("{}.{name}", queue.path), Some(&queue)),
                child,
                all,
            );
        }
    }
}

fn integer(text: &str) -> Result<i64, String> {
    text.parse().map_err(|_| format!("{text:?} is not a whole number"))
}

fn count(text: &str) -> Result<u32, String> {
    Ok(integer(text)?.clamp(0, u32::MAX.into()) as u32)
}

/// In seconds. Sites write a huge one for never.
fn timeout(text: &str) -> Result<Option<u64>, String> {
    Ok(u32::try_from(integer(text)?).ok().map(|seconds| u64::from(seconds) * 1000))
}

fn fraction(text: &str) -> Result<f64, String> {
    Ok(number(text)?.clamp(0.0, 1.0))
}

fn master_share(text: &str) -> Result<Option<f64>, String> {
    Ok(Some(number(text)?.min(1.0)).filter(|&share| share >= 0.0))
}

fn policy(text: &str) -> Result<Policy, String> {
    match text.rsplit('.').next().unwrap_or(text).to_ascii_lowercase().as_str() {
        "fair" | "fairsharepolicy" => Ok(Policy::Fair),
        "drf" | "dominantresourcefairnesspolicy" => Ok(Policy::Drf),
        "fifo" | "fifopolicy" => Ok(Policy::Fifo),
        _ => Err(format!("{text:?} is not fair, drf or fifo")),
    }
}
