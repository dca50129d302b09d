//! The stored format. A record's name is its kind, a colon and its subject. An AM's launch is a `heddle.v1.Launch`, and
//! every other record is JSON, but for the pieces of installed plugins (see [`plugins::Catalog`]), the plugins' data (see
//! [`plugins::DataSet`]) and notes, which are as `delegation` and `renewal` say.

use std::sync::Arc;

use anyhow::{Context, bail};
use heddle_core::{Item, Saved, Stored, Time};
use heddle_manager_core::{Epoch, NoBugs};
use heddle_proto::v1;
use heddle_store::{MAX_RECORD_BYTES, Records};
use prost::Message;
use serde::{Deserialize, Serialize};

use crate::keys::{Intervals, Secrets};
use crate::{plugins, wire};

/// Rises when an earlier release could no longer read the records right.
const FORMAT: u32 = 1;
pub const META: &str = "meta";

/// What is stored about the manager itself, at the start of each run.
#[derive(Clone, Serialize, Deserialize)]
pub struct Meta {
    format: u32,
    /// Tells this store from others, whose epochs cannot be compared with its own.
    pub store_id: u64,
    /// How many runs came before.
    pub epoch: u64,
    /// Later than in any earlier run, since ids are made from it.
    pub started: Time,
    pub secrets: Secrets,
}

impl Meta {
    pub fn first(intervals: Intervals, now: Time) -> Meta {
        let (store_id, secrets) = (fastrand::u64(1..1 << 53), Secrets::new(intervals, now));
        Meta { format: FORMAT, store_id, epoch: 0, started: now, secrets }
    }

    pub fn next(self, intervals: Intervals, now: Time) -> Meta {
        let Epoch { number: epoch, started } = Epoch { number: self.epoch, started: self.started }.next(now, NoBugs);
        Meta { format: FORMAT, epoch, started, secrets: self.secrets.with_intervals(intervals, now), ..self }
    }

    /// For a wall clock that has been set on by `step_ms` since this was made.
    pub fn after_clock_step(&self, step_ms: i64) -> Meta {
        Meta { secrets: self.secrets.after_clock_step(step_ms), ..self.clone() }
    }

    pub fn record(&self) -> (String, Option<Vec<u8>>) {
        (META.into(), Some(json(self)))
    }

    /// `None` for a store that has never been used.
    pub fn read(records: &Records) -> anyhow::Result<Option<Meta>> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let Some(bytes) = records.get(META) else {
            return if records.is_empty() { Ok(None) } else { bail!("it lacks the record {META}") };
        };
        let damaged = || format!("its record {META} is damaged");
        let Versioned { format } = serde_json::from_slice(bytes).with_context(damaged)?;
        if format > FORMAT {
            bail!("it has format {format}, from a newer Heddle; this one reads up to format {FORMAT}");
        }
        // A parser's message could quote a secret.
        serde_json::from_slice(bytes).ok().map(Some).with_context(damaged)
    }
}

fn json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("records have text for keys")
}

pub fn name(item: &Item) -> String {
    match item {
        Item::Launch(id) => format!("launch:{id}"),
        Item::App(id) => format!("application:{id}"),
        Item::Node(id) => format!("node:{id}"),
        Item::Partitions => "partitions:".into(),
        Item::Label(target) => format!("label:{target}"),
        Item::Attributes(host) => format!("attributes:{host}"),
        Item::Note(name) => format!("note:{name}"),
        Item::TakenOut(target) => format!("decommissioned:{target}"),
        Item::Reservation(id) => format!("reservation:{id}"),
        Item::PastUsage => "past-usage:".into(),
        Item::Amendments => "scheduler-settings:".into(),
    }
}

pub fn encode(saved: &Saved) -> Vec<u8> {
    match saved {
        Saved::Launch(launch) => wire::launch_message(launch).encode_to_vec(),
        Saved::App(app) => Some(json(app)).filter(|b| b.len() <= MAX_RECORD_BYTES).unwrap_or_else(|| json(&app.bare())),
        Saved::Node(node) => json(node),
        Saved::Partitions(labels) => json(labels),
        Saved::Label(label) => json(label),
        Saved::Attributes(values) => json(values),
        Saved::TakenOut => json(&true),
        Saved::Reservation(reservation) => json(reservation),
        Saved::PastUsage(usage) => json(usage),
        Saved::Amendments(amendments) => json(amendments),
        Saved::Note(bytes) => bytes.to_vec(),
    }
}

fn decode(name: &str, bytes: &[u8]) -> anyhow::Result<(Item, Saved)> {
    use serde_json::from_slice;
    Ok(match name.split_once(':').unwrap_or_default() {
        ("launch", id) => {
            (Item::Launch(id.parse()?), Saved::Launch(Arc::new(wire::launch(v1::Launch::decode(bytes)?))))
        }
        ("application", id) => (Item::App(id.parse()?), Saved::App(from_slice(bytes)?)),
        ("node", id) => (Item::Node(id.parse()?), Saved::Node(from_slice(bytes)?)),
        ("partitions", "") => (Item::Partitions, Saved::Partitions(from_slice(bytes)?)),
        ("label", target) => (Item::Label(target.parse()?), Saved::Label(from_slice(bytes)?)),
        ("attributes", host) => (Item::Attributes(host.into()), Saved::Attributes(from_slice(bytes)?)),
        ("note", name) => (Item::Note(name.into()), Saved::Note(bytes.into())),
        ("decommissioned", target) => (Item::TakenOut(target.parse()?), Saved::TakenOut),
        ("reservation", id) => (Item::Reservation(id.parse()?), Saved::Reservation(from_slice(bytes)?)),
        ("past-usage", "") => (Item::PastUsage, Saved::PastUsage(from_slice(bytes)?)),
        ("scheduler-settings", "") => (Item::Amendments, Saved::Amendments(from_slice(bytes)?)),
        _ => bail!("it is of no known kind"),
    })
}

/// Every record but [`META`] and those of installed plugins and their data, for the run that `meta` describes.
pub fn decode_all(records: &Records, meta: &Meta) -> anyhow::Result<Stored> {
    let read = |(name, bytes): (&String, &Vec<u8>)| {
        let record = decode(name, bytes).and_then(|(item, saved)| {
            saved.check(&item).map_err(anyhow::Error::msg)?;
            Ok((item, saved))
        });
        record.with_context(|| format!("its record {name} is damaged, and `heddle admin drop-record` would remove it"))
    };
    let items = records
        .iter()
        .filter(|(name, _)| *name != META && !plugins::is_record(name))
        .map(read)
        .collect::<anyhow::Result<_>>()?;
    Ok(Stored { epoch: meta.epoch, started: meta.started, items })
}
