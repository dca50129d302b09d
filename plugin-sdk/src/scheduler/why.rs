//! The reasons for waiting that do not depend on a scheduler's policy, for [`Scheduler::explain`](super::Scheduler).
//! These functions look at every node.
//!
//! Try [`nodes_for`] first, then the scheduler's own limits, then [`gang`] and [`room`].

use super::{App, Ask, Calculator, Condition, GangWait, Gangs, Node, Owners, Reason, Resources, View, resource_types};

impl Reason {
    /// `cause` is a fixed word for programs, `message` a sentence for people, and `setting` the key that would lift the
    /// limit, or empty.
    pub fn new(cause: &str, message: impl Into<String>, setting: impl Into<String>) -> Reason {
        Reason { cause: cause.into(), message: message.into(), setting: setting.into() }
    }
}

/// The resources that count, such as `2048 MiB + 2 vcores`.
pub fn show(calculator: &Calculator, amount: &Resources) -> String {
    let (types, others) = (resource_types(), calculator.needs(amount).iter().filter(|&kind| kind > 0));
    let others: String = others.map(|kind| format!(" + {} {}", amount[kind], types[kind].name)).collect();
    format!("{} MiB{others}", amount.memory_mb())
}

/// The application's most urgent ask that wants more.
pub fn first_ask<'a>(view: &'a View, app: &App) -> Option<&'a Ask> {
    app.asks().map(|ask| &view[ask]).find(|ask| ask.count > 0)
}

/// The nodes that would take the ask if they had room, or why there are none.
pub fn nodes_for<'a>(view: &'a View, calculator: &Calculator, ask: &Ask) -> Result<Vec<&'a Node>, Reason> {
    let (place, size, app) = (partition_name(view, ask), show(calculator, &ask.size), &view[ask.app]);
    let open: Vec<_> = view.nodes().values().filter(|node| node.open).collect();
    let keep = |nodes: &[&'a Node], test: &dyn Fn(&Node) -> bool| {
        Some(nodes.iter().copied().filter(|node| test(node)).collect::<Vec<_>>()).filter(|kept| !kept.is_empty())
    };

    let nodes = keep(&open, &|node| view.allows_partition(ask, node));
    let nodes = nodes.ok_or_else(|| {
        Reason::new("labels", format!("None of the {} usable nodes is in {place}.", open.len()), "heddle node label")
    })?;
    let nodes = keep(&nodes, &|node| calculator.fits(&ask.size, &node.size)).ok_or_else(|| {
        let largest = nodes.iter().fold(Resources::ZERO, |most, node| most.zip(node.size, i64::max));
        let message = format!("No node in {place} is as large as {size}; the most is {}.", show(calculator, &largest));
        Reason::new("no-node-large-enough", message, size_key(calculator, &ask.size, &largest))
    })?;
    let nodes = keep(&nodes, &|node| ask.accepts(node)).ok_or_else(|| {
        let places = list(ask.places.values().filter(|place| place.count > 0).map(|place| place.name.as_str()));
        let message = format!("It insists on {places}, where none of the {} nodes that could run it is.", nodes.len());
        Reason::new("locality", message, "the ask's relaxLocality")
    })?;
    let nodes = keep(&nodes, &|node| view.allows_unconstrained(ask.id, node.id)).ok_or_else(|| {
        let places = list(app.avoids.iter().map(String::as_str));
        let message = format!("It has blacklisted all {} nodes that could run it: {places}.", nodes.len());
        let for_master = "yarn.resourcemanager.am-scheduling.node-blacklisting-disable-threshold";
        Reason::new("blacklist", message, if ask.master { for_master } else { "the AM's blacklist" })
    })?;
    let nodes = keep(&nodes, &|node| view.score(ask.id, node.id).is_some()).ok_or_else(|| {
        let message = format!("A fit plugin vetoes each of the {} nodes that could run it.", nodes.len());
        Reason::new("vetoed", message, "heddle.plugins.fit.use")
    })?;
    keep(&nodes, &|node| view.meets_constraint(ask, node)).ok_or_else(|| {
        let conditions = ask.any_of.iter().flatten();
        let failures = conditions.map(|it| (nodes.iter().filter(|node| !view.meets(ask, it, node)).count(), it));
        let (failed, worst) = failures.max_by_key(|&(failed, _)| failed).expect("a constraint has a condition");
        let (count, wanted) = (nodes.len(), describe(worst));
        let message =
            format!("None of the {count} nodes that could run it meets its constraint; {failed} fail {wanted}.");
        let is_on_tags = matches!(worst, Condition::Tags(_));
        Reason::new("constraint", message, if is_on_tags { "the ask's constraint" } else { "heddle node attribute" })
    })
}

/// Why a gang is not gathering, or how far it has come. `None` for any other ask. `patience_key` is the setting, if the
/// scheduler has one, that limits the time to gather.
pub fn gang(view: &View, calculator: &Calculator, gangs: &Gangs, ask: &Ask, patience_key: &str) -> Option<Reason> {
    let gathered = ask.gang?.gathered;
    let (whole, size) = (ask.count + gathered, show(calculator, &ask.size));
    let (rest, setting) = match gangs.obstacle(view, calculator, ask) {
        Some(GangWait::TooLarge { room_for }) if ask.any_of.iter().any(|all| !all.is_empty()) => {
            let rest = format!("is more than the {room_for} that its nodes could hold at once under its constraint");
            (rest, "the ask's constraint".into())
        }
        Some(GangWait::TooLarge { room_for }) => {
            let key = size_key(calculator, &ask.size, &Resources::ZERO);
            (format!("is more than the {room_for} that its nodes could hold at once"), key)
        }
        Some(GangWait::Behind(other)) => {
            let whose = view.asks().get(other).map_or("another user", |other| view[other.app].user.as_str());
            (format!("does not fit yet, and a gang of {whose} is gathering first"), patience_key.into())
        }
        Some(GangWait::Resting { until }) => {
            let wait_ms = until.saturating_sub(view.now());
            (format!("took too long to gather, and stands back for another {wait_ms} ms"), patience_key.into())
        }
        None => {
            (format!("has {gathered} so far, and waits for room"), size_key(calculator, &ask.size, &Resources::ZERO))
        }
    };
    Some(Reason::new("gang", format!("Its gang of {whole} containers of {size} {rest}."), setting))
}

/// Why none of `nodes`, which [`nodes_for`] gave, has room for the ask. `None` if one has, and is not `withheld`.
pub fn room(
    view: &View,
    calculator: &Calculator,
    ask: &Ask,
    nodes: &[&Node],
    withheld: impl Fn(&Node) -> bool,
) -> Option<Reason> {
    let roomy: Vec<_> = nodes.iter().filter(|node| calculator.fits(&ask.size, &node.free())).collect();
    let frees = || nodes.iter().map(|node| node.free().map(|amount| amount.max(0)));
    let (free, most) = (frees().sum::<Resources>(), frees().fold(Resources::ZERO, |most, it| most.zip(it, i64::max)));
    let [size, free_text, most_text] = [ask.size, free, most].map(|amount| show(calculator, &amount));
    let kept = nodes.iter().find(|node| node.hold.is_some_and(|hold| hold.ask == ask.id));
    let kept = kept.map(|node| format!("; {} is kept for it as it empties", node.host)).unwrap_or_default();
    let (cause, message) = if roomy.iter().any(|node| !withheld(node)) {
        return None;
    } else if !roomy.is_empty() {
        ("held", format!("Each of the {} nodes that have {size} free is kept for another container.", roomy.len()))
    } else if calculator.fits(&ask.size, &free) {
        (
            "fragmentation",
            format!("It needs {size} on one node, and of {free_text} free, none has over {most_text}{kept}."),
        )
    } else {
        let place = partition_name(view, ask);
        (
            "cluster-full",
            format!("It needs {size}, and the nodes that it can use in {place} have {free_text} free{kept}."),
        )
    };
    Some(Reason::new(cause, message, size_key(calculator, &ask.size, &most)))
}

/// The agents' key for the first resource of which `room` has too little.
fn size_key(calculator: &Calculator, size: &Resources, room: &Resources) -> String {
    match calculator.lacking(size, room).iter().next().unwrap_or(0) {
        0 => "yarn.nodemanager.resource.memory-mb".into(),
        1 => "yarn.nodemanager.resource.cpu-vcores".into(),
        kind => format!("yarn.nodemanager.resource-type.{}", resource_types()[kind].name),
    }
}

fn partition_name(view: &View, ask: &Ask) -> String {
    match view.partitions().get(ask.partition).map(|partition| partition.name.as_str()) {
        Some("") => "the default partition".into(),
        Some(label) => format!("partition {label}"),
        None => "its partition, which has been removed".into(),
    }
}

fn list<'a>(names: impl Iterator<Item = &'a str>) -> String {
    const SHOWN: usize = 5;
    let mut names: Vec<_> = names.take(SHOWN + 1).collect();
    names.iter_mut().skip(SHOWN).for_each(|name| *name = "...");
    names.join(", ")
}

fn describe(condition: &Condition) -> String {
    match condition {
        Condition::Has(attribute) => format!("{}={}", attribute.name, attribute.value),
        Condition::Lacks(attribute) => format!("{}!={}", attribute.name, attribute.value),
        Condition::Tags(wanted) => {
            let count = match (wanted.min, wanted.max) {
                (0, 0) => "no".into(),
                (min, u32::MAX) => format!("{min} or more"),
                (min, max) => format!("{min} to {max}"),
            };
            let whose = match &wanted.owners {
                Owners::Asker | Owners::App(_) => String::new(),
                Owners::Others => " of other applications".into(),
                Owners::All => " of any application".into(),
                Owners::Tagged(tag) => format!(" of applications tagged {tag}"),
            };
            let area = if wanted.by_rack { "rack" } else { "node" };
            format!("\"{count} {} containers{whose} on the {area}\"", wanted.tag)
        }
    }
}
