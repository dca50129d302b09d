//! `heddle sim run`: plays one workload under each variant, and shows them side by side.

use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use clap::value_parser;
use heddle_config::Config;
use heddle_runtime::{Installed, Kind, Runtime};
use heddle_sim::replay::{DataChange, Outcome, Replay, Setup, parse_time};
use heddle_sim::workload::{self, Generator, MAX_CONTAINERS, MAX_NODES, Nodes, Reading, Site, Size};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;
use tracing::level_filters::LevelFilter;

use super::page;
use super::tables::{BY_PLUGIN, BY_QUEUE, OVERALL, Outcomes, by_plugin, by_queue, overall, remarks};
use crate::output::table::Table;
use crate::output::text::printable;
use crate::output::{Format, log, terminal};
use crate::values::{duration, memory_mb, pair};

const DEFAULT_NODES: u32 = 100;
const ZONE_KEY: &str = "heddle.plugins.time-zone";

#[derive(clap::Args)]
pub struct Args {
    /// A recording, an SLS or SWF trace, or YARN's list of applications [default: one made from --seed]
    workload: Option<PathBuf>,
    /// A config folder to try. Give it once for each [default: Heddle's defaults]
    #[arg(long = "conf", value_name = "DIR")]
    confs: Vec<PathBuf>,
    /// Also try the first config with this scheduler, such as fair
    #[arg(long = "scheduler", value_name = "NAME")]
    schedulers: Vec<String>,
    /// Also try the first config with this file, as if it were dropped into its plugins/
    #[arg(long = "plugin", value_name = "FILE")]
    plugins: Vec<PathBuf>,
    /// Set a key in the runs that --scheduler and --plugin add, such as a plugin's setting or grants
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = pair)]
    keys: Vec<(String, String)>,
    /// Give plugins the file's text as the data NAME. With NAME@10m=FILE, from that long after the first job
    #[arg(long, value_name = "NAME=FILE", value_parser = pair)]
    data: Vec<(String, String)>,
    /// When the first job is submitted, such as 2027-01-04T18:00 [default: the workload's own, or else a fixed time]
    #[arg(long, value_name = "TIME")]
    start: Option<String>,
    /// The site's time zone, such as Europe/Oslo [default: the config's, the recording's, or else UTC]
    #[arg(long, value_name = "NAME")]
    zone: Option<String>,
    /// How many nodes [default: the workload's own, or else 100]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=MAX_NODES as i64))]
    nodes: Option<u32>,
    /// Each node's memory [default: the workload's own, or else 64g]
    #[arg(long, value_name = "SIZE", value_parser = memory_mb)]
    memory: Option<i64>,
    /// Each node's vcores [default: the workload's own, or else 32]
    #[arg(long, value_name = "N", value_parser = value_parser!(i64).range(1..))]
    vcores: Option<i64>,
    #[command(flatten)]
    generator: GeneratorArgs,
    /// Also write a report with plots to this file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
#[group(conflicts_with = "workload")]
#[command(next_help_heading = "With no workload")]
struct GeneratorArgs {
    /// The same seed makes the same workload
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// How many containers its jobs have in all
    #[arg(long, value_name = "N", default_value_t = 20_000, value_parser = value_parser!(u64).range(1..=MAX_CONTAINERS))]
    containers: u64,
    /// Over how long they arrive
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = duration)]
    span: Duration,
    /// How much of the cluster's memory they would use on average, in percent
    #[arg(long, value_name = "N", default_value_t = 80, value_parser = value_parser!(u16).range(1..=1000))]
    load: u16,
    /// Give this tag to one job in four
    #[arg(long = "tag", value_name = "TAG")]
    tags: Vec<String>,
    /// Have each job state an expected run time. Its tasks take from half to one and a half times that
    #[arg(long)]
    expected_run_times: bool,
}

struct Variant {
    name: String,
    config: Config,
    /// That of `--plugin`.
    plugin: Option<Installed>,
}

/// Puts `plugin` in force, even if the config lists which of its kind are. An order serves only where it is named.
fn enable(config: &mut Config, Installed { kind, name, .. }: &Installed) {
    let key = format!("heddle.plugins.{kind}.use");
    let listed = config.list(&key);
    match kind {
        Kind::Scheduler => config.set(&key, name),
        Kind::Order | Kind::Executor => {}
        _ if listed.is_empty() || listed.contains(name) => {}
        _ => config.set(&key, &format!("{name},{}", listed.join(","))),
    }
}

impl Args {
    fn variants(&self) -> anyhow::Result<(Runtime, Vec<Variant>)> {
        let load = |dir: &PathBuf| {
            anyhow::Ok(Variant { name: dir.display().to_string(), config: Config::load(dir)?, plugin: None })
        };
        let mut all = self.confs.iter().map(load).collect::<anyhow::Result<Vec<_>>>()?;
        if all.is_empty() {
            all.push(Variant { name: "defaults".into(), config: Config::default(), plugin: None });
        }
        if !self.keys.is_empty() && self.schedulers.is_empty() && self.plugins.is_empty() {
            bail!("--set is for the runs that --scheduler and --plugin add; put other keys in a folder for --conf");
        }
        let (runtime, mut changed) = (Runtime::deterministic(&all[0].config)?, all[0].config.clone());
        self.keys.iter().for_each(|(key, value)| changed.set(key, value));
        for name in &self.schedulers {
            let mut config = changed.clone();
            config.set("heddle.plugins.scheduler.use", name);
            all.push(Variant { name: name.clone(), config, plugin: None });
        }
        for file in &self.plugins {
            let (name, mut config) = (file.file_stem().unwrap_or_default().to_string_lossy(), changed.clone());
            let plugin = Installed::from_file(&runtime, &config, &name, file)
                .map_err(|cause| anyhow!("{}: {cause}", file.display()))?;
            enable(&mut config, &plugin);
            all.push(Variant { name: file.display().to_string(), config, plugin: Some(plugin) });
        }
        Ok((runtime, all))
    }

    /// The workload's own data, and then that of the flags.
    fn data(&self, runtime: &Runtime, site: &Site) -> anyhow::Result<Vec<DataChange>> {
        let own =
            site.data.iter().map(|(name, text)| DataChange { after_ms: 0, name: name.clone(), text: text.clone() });
        let mut all = Vec::from_iter(own);
        for (target, file) in &self.data {
            let (name, after) = target.split_once('@').unwrap_or((target, ""));
            let context = || format!("--data {target}={file}");
            let after = if after.is_empty() { Duration::ZERO } else { duration(after).with_context(context)? };
            let text = heddle_config::read_text(file.as_ref()).with_context(context)?;
            runtime.data().check(name, &text).with_context(context)?;
            all.push(DataChange { after_ms: after.as_millis() as u64, name: name.into(), text });
        }
        Ok(all)
    }

    /// The workload's own, as far as the flags leave it.
    fn site(&self, mut site: Site) -> Site {
        if site.nodes.is_empty() {
            site.nodes.push(Nodes { count: DEFAULT_NODES, size: Size::new(65_536, 32), ..Nodes::default() });
        }
        if let Some(count) = self.nodes {
            site.scale_to(count);
        }
        for Nodes { size, .. } in &mut site.nodes {
            (size.memory_mb, size.vcores) = (self.memory.unwrap_or(size.memory_mb), self.vcores.unwrap_or(size.vcores));
        }
        site
    }

    fn generator(&self, site: &Site) -> Generator {
        let GeneratorArgs { seed, containers, span, load, ref tags, expected_run_times } = self.generator;
        let total_mb: f64 = site.nodes.iter().map(|nodes| f64::from(nodes.count) * nodes.size.memory_mb as f64).sum();
        Generator {
            seed,
            tasks: containers,
            span_ms: span.as_millis() as u64,
            busy_mb: total_mb * f64::from(load) / 100.0,
            tags: tags.clone(),
            states_run_times: expected_run_times,
        }
    }

    /// Plays each variant, once all have been judged.
    fn play(&self) -> anyhow::Result<Vec<(String, Outcome)>> {
        let mut first = self.workload.as_deref().map(workload::open).transpose()?;
        let site = self.site(first.as_ref().map(|reading| reading.site.clone()).unwrap_or_default());
        let (runtime, mut variants) = self.variants()?;
        for Variant { config, .. } in &mut variants {
            match &self.zone {
                Some(zone) => config.set(ZONE_KEY, zone),
                None if config.text(ZONE_KEY).is_none() && !site.zone.is_empty() => config.set(ZONE_KEY, &site.zone),
                None => {}
            }
        }
        let began = self.start.as_ref().map(|text| parse_time(text, variants[0].config.text(ZONE_KEY)));
        let began = began.transpose().context("--start")?.or(first.as_ref().and_then(|reading| reading.began));
        let (data, mut replays) = (self.data(&runtime, &site)?, Vec::new());
        for Variant { name, config, plugin } in variants {
            let setup = Setup { config, plugins: Vec::from_iter(plugin.clone()), began, data: data.clone() };
            let replay = Replay::start(&runtime, setup).with_context(|| format!("{name} is refused"))?;
            replays.push((name, plugin, replay));
        }

        let (queues, mut outcomes) = (replays[0].2.open_queues(), Vec::new());
        for (name, plugin, mut replay) in replays {
            let Reading { jobs, position, length, .. } = match (first.take(), &self.workload) {
                (Some(reading), _) => reading,
                (None, Some(path)) => workload::open(path)?,
                (None, None) => self.generator(&site).read(queues.clone()),
            };
            replay.add_nodes(&site)?;
            let style = ProgressStyle::with_template("{msg} [{bar:30}] {percent}%, {eta} left")?.progress_chars("=> ");
            let bar = ProgressBar::new(length).with_style(style).with_message(printable(&name));
            let outcome = replay.play(jobs.inspect(|_| bar.set_position(position.load(Ordering::Relaxed))));
            bar.finish_and_clear();
            let outcome = outcome?;
            if let Some(plugin) = plugin {
                warn_if_idle(&name, &plugin, &outcome);
            }
            outcomes.push((name, outcome));
        }
        Ok(outcomes)
    }
}

/// Its run is then the same as the first, which could be taken for a result.
fn warn_if_idle(variant: &str, plugin: &Installed, outcome: &Outcome) {
    let mut own = outcome.plugins.iter().filter(|cost| cost.kind == plugin.kind.as_str() && cost.name == plugin.name);
    if outcome.fault.is_some() || own.any(|cost| cost.calls > 0) {
        return;
    }
    let why = match plugin.kind {
        Kind::Order => "; an order serves where the scheduler's config names it, which --set can do",
        Kind::Victim => "; nothing was to be preempted",
        Kind::Health | Kind::Executor => "; simulated nodes have no health checks or executors",
        _ => "",
    };
    terminal::say(format_args!("{variant} was never called{why}"));
}

/// Fails if a run's figures are not those of its variant, or are of no job at all.
fn judge(outcomes: &Outcomes) -> anyhow::Result<()> {
    if let Some((name, fault)) = outcomes.iter().find_map(|(name, outcome)| Some((name, outcome.fault.as_ref()?))) {
        bail!("under {name}, {fault}");
    }
    let Some((name, outcome)) = outcomes.iter().find(|(_, outcome)| outcome.all.jobs == 0) else { return Ok(()) };
    let commonest = outcome.problems.iter().max_by_key(|&(_, count)| count).map_or("", |(cause, _)| cause);
    bail!("under {name}, every job failed; the commonest cause: {commonest}")
}

pub fn execute(args: Args) -> anyhow::Result<()> {
    log::start(LevelFilter::WARN);
    let outcomes = args.play()?;
    if let Some(file) = &args.html {
        std::fs::write(file, page::render(&outcomes)).with_context(|| format!("cannot write {}", file.display()))?;
    }
    let json = outcomes.iter().map(|(name, outcome)| json!({ "variant": name, "outcome": outcome })).collect();
    let overall = Table::new(OVERALL, overall(&outcomes));
    let (by_queue, by_plugin) =
        (Table::new(BY_QUEUE, by_queue(&outcomes)), Table::new(BY_PLUGIN, by_plugin(&outcomes)));
    let remarks = String::from_iter(remarks(&outcomes).iter().map(|remark| printable(remark) + "\n"));
    let gap = if remarks.is_empty() { "" } else { "\n" };
    args.format.show(json, format_args!("{overall}\n{by_queue}\n{by_plugin}{gap}{remarks}"))?;
    judge(&outcomes)
}
