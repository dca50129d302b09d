//! Unusual applications, nodes and containers, drawn at random.

use std::collections::BTreeMap;

use fastrand::Rng;
use heddle_runtime::agent::{Command, ContainerSpec};

use crate::cases::{App, Device, GPU, Holdings, Node, Usage};

/// How many a plugin is given.
pub const INPUTS: u64 = 200;
/// Text that users really send, and that parsers trip on.
const TEXTS: [&str; 10] = ["", "etl", "a b", "=", "x:", ":9", "deadline:soon", "名前", "root.default", "'\"$(x)\\%s"];

fn text(rng: &mut Rng) -> String {
    if rng.u8(..20) == 0 { "long".repeat(250) } else { TEXTS[rng.usize(..TEXTS.len())].into() }
}

fn texts(rng: &mut Rng) -> Vec<String> {
    (0..rng.u8(..4)).map(|_| text(rng)).collect()
}

fn attributes(rng: &mut Rng) -> BTreeMap<String, String> {
    (0..rng.u8(..3)).map(|_| (text(rng), text(rng))).collect()
}

pub fn amount(rng: &mut Rng) -> i64 {
    [0, 1, 1024, 65_536, 1 << 30][rng.usize(..5)]
}

pub fn app(rng: &mut Rng) -> App {
    App {
        name: text(rng),
        user: text(rng),
        groups: Some(texts(rng)),
        queue: text(rng),
        kind: text(rng),
        tags: texts(rng),
        priority: [0, 1, -1, i32::MAX][rng.usize(..4)],
        lifetime_s: [None, Some(1), Some(1 << 30)][rng.usize(..3)],
        count: rng.u32(..1000),
        memory_mb: amount(rng).max(1),
        vcores: rng.i64(1..=64),
        resources: [(GPU.into(), [0, 0, 1, 4][rng.usize(..4)])].into(),
        expected_run_ms: amount(rng).unsigned_abs(),
        allocation_tags: texts(rng),
        master: rng.bool(),
        gang: false,
        ask: rng.bool(),
        used_memory_mb: amount(rng),
        host: text(rng),
        running_s: amount(rng).unsigned_abs(),
    }
}

pub fn node(rng: &mut Rng) -> Node {
    let devices = (0..rng.u8(..6)).map(|id| Device { id: id.to_string(), resource: None, attributes: attributes(rng) });
    Node {
        devices: devices.collect(),
        name: text(rng),
        partition: text(rng),
        attributes: attributes(rng),
        memory_mb: amount(rng),
        vcores: amount(rng),
        load_memory_mb: amount(rng).unsigned_abs(),
        load_cores: rng.f32(),
        ..Node::default()
    }
}

pub fn usage(rng: &mut Rng) -> Usage {
    let mut holdings = || Holdings {
        applications: rng.u32(..3),
        containers: rng.u32(..1000),
        memory_mb: amount(rng),
        vcores: amount(rng),
        resources: BTreeMap::new(),
    };
    Usage { app: holdings(), user: holdings(), queue: holdings(), cluster: holdings() }
}

pub fn container(app: &App, rng: &mut Rng) -> ContainerSpec {
    let words = [vec!["env".into()], texts(rng)].concat();
    let command = if rng.bool() { Command::Argv(words) } else { Command::Shell(words.join(" ")) };
    app.container(command, (0..rng.u8(..4)).map(|n| (format!("V{n}"), text(rng))).collect())
}
