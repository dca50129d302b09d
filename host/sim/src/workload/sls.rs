//! The traces of YARN's Scheduler Load Simulator: JSON objects one after another, each a job or the cluster.

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Entries, Job, MAX_NODES, Nodes, RunTimes, Site, Size, Source, Tasks};

/// SLS's defaults.
const NODE: (i64, i64) = (10_240, 10);
const CONTAINER_MB: u64 = 1024;
const PRIORITY: u64 = 20;

/// The most that `job.count` may be. All of the copies are submitted at once.
const MAX_COPIES: u64 = 100_000;

/// SLS's keys, whether or not they are played. A further resource, such as `container.yarn.io/gpu`, is known by its `/`.
const CLUSTER_KEYS: [&str; 2] = ["num.nodes", "num.racks"];
const JOB_KEYS: [&str; 11] = [
    "am.type",
    "am.memory-mb",
    "am.vcores",
    "job.count",
    "job.end.ms",
    "job.id",
    "job.label.expression",
    "job.queue.name",
    "job.start.ms",
    "job.tasks",
    "job.user",
];
const TASK_KEYS: [&str; 12] = [
    "count",
    "container.allocation.id",
    "container.duration.ms",
    "container.end.ms",
    "container.execution.type",
    "container.host",
    "container.memory-mb",
    "container.priority",
    "container.request.delay",
    "container.start.ms",
    "container.type",
    "container.vcores",
];

type Fields = Map<String, Value>;

/// Made while it is parsed, so that an error has its line.
#[derive(Deserialize)]
#[serde(try_from = "Fields")]
enum Entry {
    Cluster(Vec<Nodes>),
    /// With how many times it is submitted.
    Job(Box<Job>, u64),
}

impl TryFrom<Fields> for Entry {
    type Error = String;

    fn try_from(fields: Fields) -> Result<Entry, String> {
        let entry = if fields.contains_key("num.nodes") { cluster(&fields) } else { job(&fields) };
        entry.map_err(|cause| format!("{cause:#}, in the object that ends"))
    }
}

/// SLS takes a number in quotes too.
fn number(fields: &Fields, key: &str) -> Result<Option<u64>> {
    let read = |value: &Value| value.as_u64().or_else(|| value.as_str()?.trim().parse().ok()).filter(|&n| n < 1 << 53);
    fields
        .get(key)
        .map(|value| read(value).with_context(|| format!("{key} must be a whole number, not {value}")))
        .transpose()
}

fn text(fields: &Fields, key: &str) -> String {
    fields.get(key).map_or_else(String::new, |value| value.as_str().map_or_else(|| value.to_string(), Into::into))
}

fn size(fields: &Fields, prefix: &str) -> Result<Size> {
    let amount =
        |name: &str, default| anyhow::Ok(number(fields, &format!("{prefix}.{name}"))?.unwrap_or(default) as i64);
    let mut size = Size::new(amount("memory-mb", CONTAINER_MB)?, amount("vcores", 1)?);
    for name in fields.keys().filter_map(|key| resource(key, prefix)) {
        size.others.insert(name.into(), amount(name, 0)?);
    }
    Ok(size)
}

fn resource<'a>(key: &'a str, prefix: &str) -> Option<&'a str> {
    key.strip_prefix(prefix)?.strip_prefix('.').filter(|name| name.contains('/'))
}

fn check_keys(fields: &Fields, known: &[&str], size_prefix: &str) -> Result<()> {
    match fields.keys().find(|key| !known.contains(&key.as_str()) && resource(key, size_prefix).is_none()) {
        Some(key) => bail!("unknown field `{key:.100}`, expected one of {}", known.join(", ")),
        None => Ok(()),
    }
}

fn cluster(fields: &Fields) -> Result<Entry> {
    check_keys(fields, &CLUSTER_KEYS, "num")?;
    let count = number(fields, "num.nodes")?.filter(|count| (1..=MAX_NODES).contains(count));
    let count = count.with_context(|| format!("num.nodes must be from 1 to {MAX_NODES}"))?;
    let racks = number(fields, "num.racks")?.unwrap_or(1).clamp(1, count);
    let rack = |index: u64| Nodes {
        count: (count - index).div_ceil(racks) as u32,
        size: Size::new(NODE.0, NODE.1),
        rack: format!("/rack{index}"),
        ..Nodes::default()
    };
    Ok(Entry::Cluster((0..racks).map(rack).collect()))
}

fn job(fields: &Fields) -> Result<Entry> {
    check_keys(fields, &JOB_KEYS, "am")?;
    let copies = number(fields, "job.count")?.unwrap_or(1);
    ensure!(copies <= MAX_COPIES, "job.count may be {MAX_COPIES} at most, not {copies}");
    let submitted = number(fields, "job.start.ms")?.context("a job needs job.start.ms")?;
    let mut all = Vec::<Tasks>::new();
    for task in fields.get("job.tasks").and_then(Value::as_array).context("a job needs the list job.tasks")? {
        let task = task.as_object().context("each of job.tasks must be an object")?;
        check_keys(task, &TASK_KEYS, "container")?;
        let span = number(task, "container.end.ms")?.zip(number(task, "container.start.ms")?);
        let run_ms = number(task, "container.duration.ms")?.or(span.and_then(|(end, start)| end.checked_sub(start)));
        let run_ms = run_ms.context("a task needs container.duration.ms, or a start and then an end")?;
        let count = number(task, "count")?.unwrap_or(1);
        let kind = Tasks {
            stage: (text(task, "container.type") == "reduce").into(),
            priority: number(task, "container.priority")?.unwrap_or(PRIORITY).try_into()?,
            size: size(task, "container")?,
            ..Tasks::default()
        };
        match all
            .iter_mut()
            .rev()
            .take(4)
            .find(|it| (it.stage, it.priority, &it.size) == (kind.stage, kind.priority, &kind.size))
        {
            Some(alike) => alike.run_ms.add(run_ms, count),
            None => all.push(Tasks { run_ms: RunTimes::repeated(run_ms, count), ..kind }),
        }
    }
    let (user, queue, name) = (text(fields, "job.user"), text(fields, "job.queue.name"), text(fields, "job.id"));
    let (kind, master) = (text(fields, "am.type").to_uppercase(), Some(size(fields, "am")?));
    let job = Job { submitted, user, queue, name, kind, master, tasks: all, ..Job::default() };
    Ok(Entry::Job(Box::new(job.check()?), copies))
}

pub fn read(source: Source) -> Result<(Site, Entries)> {
    let mut entries = serde_json::Deserializer::from_reader(source).into_iter::<Located>().peekable();
    let nodes = match entries.next_if(|entry| matches!(entry, Ok(Located(Entry::Cluster(_))))) {
        Some(Ok(Located(Entry::Cluster(nodes)))) => nodes,
        _ => Vec::new(),
    };
    let jobs = entries.filter_map(|entry| match entry {
        Ok(Located(Entry::Job(job, copies))) => Some(Ok((*job, copies))),
        Ok(Located(Entry::Cluster(_))) => None,
        Err(cause) => Some(Err(cause.into())),
    });
    Ok((Site { nodes, ..Site::default() }, Box::new(jobs)))
}

/// The parser gives a line only to an error that arises while it is within a value.
struct Located(Entry);

impl<'de> Deserialize<'de> for Located {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Located, D::Error> {
        struct Object;
        impl<'de> serde::de::Visitor<'de> for Object {
            type Value = Entry;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("a job, as an object")
            }

            fn visit_map<A: serde::de::MapAccess<'de>>(self, map: A) -> Result<Entry, A::Error> {
                Entry::deserialize(serde::de::value::MapAccessDeserializer::new(map))
            }
        }
        deserializer.deserialize_map(Object).map(Located)
    }
}
