//! The traces of YARN's Scheduler Load Simulator: JSON objects one after another, each a job or the cluster.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Job, Jobs, MAX_TASKS_IN_A_JOB, Nodes, Size, Source, Tasks, repeated};

/// SLS's defaults.
const NODE: (i64, i64) = (10_240, 10);
const CONTAINER_MB: u64 = 1024;
const PRIORITY: u64 = 20;

const MAX_NODES: u64 = 1_000_000;

type Fields = Map<String, Value>;

/// Made while it is parsed, so that an error has its line.
#[derive(Deserialize)]
#[serde(try_from = "Fields")]
enum Entry {
    Cluster(Vec<Nodes>),
    /// With how many times it is submitted.
    Job(Job, u64),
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
    let amount = |name, default| anyhow::Ok(number(fields, &format!("{prefix}.{name}"))?.unwrap_or(default) as i64);
    Ok(Size::new(amount("memory-mb", CONTAINER_MB)?, amount("vcores", 1)?))
}

fn cluster(fields: &Fields) -> Result<Entry> {
    let count = number(fields, "num.nodes")?.filter(|count| (1..=MAX_NODES).contains(count));
    let count = count.with_context(|| format!("num.nodes must be from 1 to {MAX_NODES}"))?;
    let racks = number(fields, "num.racks")?.unwrap_or(1).clamp(1, count);
    let rack = |index: u64| Nodes {
        count: (count - index).div_ceil(racks) as u32,
        size: Size::new(NODE.0, NODE.1),
        rack: format!("/rack{index}"),
        label: String::new(),
    };
    Ok(Entry::Cluster((0..racks).map(rack).collect()))
}

fn job(fields: &Fields) -> Result<Entry> {
    let submitted = number(fields, "job.start.ms")?.context("a job needs job.start.ms")?;
    let (mut all, mut total) = (Vec::<Tasks>::new(), 0);
    for task in fields.get("job.tasks").and_then(Value::as_array).context("a job needs the list job.tasks")? {
        let task = task.as_object().context("each of job.tasks must be an object")?;
        let span = number(task, "container.end.ms")?.zip(number(task, "container.start.ms")?);
        let run_ms = number(task, "container.duration.ms")?.or(span.and_then(|(end, start)| end.checked_sub(start)));
        let run_ms = run_ms.context("a task needs container.duration.ms, or a start and then an end")?;
        let run_ms = repeated(run_ms, number(task, "count")?.unwrap_or(1))?;
        total += run_ms.len() as u64;
        ensure!(total <= MAX_TASKS_IN_A_JOB, "a job may have {MAX_TASKS_IN_A_JOB} containers");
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
            Some(alike) => alike.run_ms.extend(run_ms),
            None => all.push(Tasks { run_ms, ..kind }),
        }
    }
    let (user, queue, name) = (text(fields, "job.user"), text(fields, "job.queue.name"), text(fields, "job.id"));
    let job = Job { submitted, user, queue, name, master: Some(size(fields, "am")?), tasks: all, ..Job::default() };
    Ok(Entry::Job(job.check()?, number(fields, "job.count")?.unwrap_or(1)))
}

pub fn read(source: Source) -> Result<(Vec<Nodes>, Jobs)> {
    let mut entries = serde_json::Deserializer::from_reader(source).into_iter::<Located>().peekable();
    let nodes = match entries.next_if(|entry| matches!(entry, Ok(Located(Entry::Cluster(_))))) {
        Some(Ok(Located(Entry::Cluster(nodes)))) => nodes,
        _ => Vec::new(),
    };
    let jobs = entries.flat_map(|entry| -> Jobs {
        match entry {
            Ok(Located(Entry::Job(job, count))) => Box::new(std::iter::repeat_n(job, count as usize).map(Ok)),
            Ok(Located(Entry::Cluster(_))) => Box::new(std::iter::empty()),
            Err(cause) => Box::new(std::iter::once(Err(cause.into()))),
        }
    });
    Ok((nodes, Box::new(jobs)))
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
