//! Heddle's own recording: a line of JSON with a [`Header`], and then one for each [`Job`].

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, anyhow, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::job::is_default;
use super::{Entries, Job, Nodes, Site, Source, lines};

/// Each version has all the fields of the one before, so one reader serves.
const VERSION: u64 = 2;

/// The fields of a [`Site`], after the format's version.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Header {
    heddle_recording: u64,
    nodes: Vec<Nodes>,
    #[serde(skip_serializing_if = "is_default")]
    shared_labels: BTreeSet<String>,
    #[serde(skip_serializing_if = "is_default")]
    zone: String,
    #[serde(skip_serializing_if = "is_default")]
    data: BTreeMap<String, String>,
}

impl Header {
    pub fn new(Site { nodes, shared_labels, zone, data }: Site) -> Header {
        Header { heddle_recording: VERSION, nodes, shared_labels, zone, data }
    }
}

fn parse<T: DeserializeOwned>(number: usize, text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|cause| {
        // Its own line number is always 1.
        anyhow!("line {number}: {}", cause.to_string().replace("line 1 ", ""))
    })
}

pub fn read(source: Source) -> Result<(Site, Entries)> {
    let mut lines = lines(source).filter(|line| !line.as_ref().is_ok_and(|(_, text)| text.starts_with('#')));
    let (number, first) = lines.next().context("it is empty")??;
    let version = parse::<serde_json::Value>(number, &first)?["heddle_recording"].clone();
    ensure!(
        !version.is_null(),
        "line {number}: a recording begins with a line such as {{\"heddle_recording\":{VERSION}}}"
    );
    ensure!(
        version.as_u64().is_some_and(|version| (1..=VERSION).contains(&version)),
        "it is a recording of version {version}, and this Heddle reads versions 1 to {VERSION}"
    );
    let Header { nodes, shared_labels, zone, data, .. } = parse(number, &first)?;
    let entry = |line: Result<(usize, String)>| {
        let (number, text) = line?;
        Ok((parse::<Job>(number, &text)?.check().with_context(|| format!("line {number}"))?, 1))
    };
    Ok((Site { nodes, shared_labels, zone, data }, Box::new(lines.map(entry))))
}
