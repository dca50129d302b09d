//! Heddle's own recording: a line of JSON with a [`Header`], and then one for each [`Job`].

use anyhow::{Context, Result, anyhow, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Job, Jobs, Nodes, Source, lines};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Header {
    /// The format's version.
    heddle_recording: u32,
    #[serde(default)]
    nodes: Vec<Nodes>,
}

impl Header {
    pub fn new(nodes: Vec<Nodes>) -> Header {
        Header { heddle_recording: VERSION, nodes }
    }
}

fn parse<T: DeserializeOwned>(number: usize, text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|cause| {
        // Its own line number is always 1.
        anyhow!("line {number}: {}", cause.to_string().replace("line 1 ", ""))
    })
}

pub fn read(source: Source) -> Result<(Vec<Nodes>, Jobs)> {
    let mut lines = lines(source).filter(|line| !line.as_ref().is_ok_and(|(_, text)| text.starts_with('#')));
    let (number, first) = lines.next().context("it is empty")??;
    let version = parse::<serde_json::Value>(number, &first)?["heddle_recording"].take();
    ensure!(version == VERSION, "it is a recording of version {version}, and this Heddle reads version {VERSION}");
    let job = |line: Result<(usize, String)>| {
        let (number, text) = line?;
        parse::<Job>(number, &text)?.check().with_context(|| format!("line {number}"))
    };
    Ok((parse::<Header>(number, &first)?.nodes, Box::new(lines.map(job))))
}
