//! Each measure: its load, and the figures that one run gives.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use heddle_hadoop::yarn;

use crate::load::Load;
use crate::manager::{Contender, Daemon, Site, cpu_s};
use crate::masters::{self, Habit};
use crate::nodes;

type Figures = Vec<(&'static str, f64)>;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Measure {
    /// Allocations a second, and the manager's CPU for each
    Throughput,
    /// From ask to grant, on a half-full cluster
    Latency,
    /// From submission to finish of a job of one container, on a real agent
    Job,
    /// The manager's memory, with many nodes and containers
    Memory,
    /// From the manager's start to its first accepted job
    Start,
    /// From the last node's return after a crash to the first new container
    Recovery,
    /// Very many nodes, which all have to register again
    Heartbeats,
}

#[derive(Clone, Copy)]
pub struct Scale {
    /// Every count is divided by this.
    divisor: usize,
    /// For the JIT, and for the load to become steady.
    warm_up: Duration,
    window: Duration,
}

impl Scale {
    pub const FULL: Scale = Scale { divisor: 1, warm_up: Duration::from_secs(30), window: Duration::from_secs(20) };
    pub const TINY: Scale = Scale { divisor: 100, warm_up: Duration::ZERO, window: Duration::from_secs(1) };
}

fn ms(time: Duration) -> f64 {
    time.as_secs_f64() * 1000.0
}

impl Measure {
    pub fn contenders(self, is_full: bool) -> &'static [Contender] {
        use Contender::*;
        match self {
            Measure::Throughput | Measure::Latency if is_full => &[Heddle, YarnHeartbeat, YarnAsync, YarnMultiNode],
            Measure::Job | Measure::Start if is_full => &[Heddle, YarnAsync],
            Measure::Memory if is_full => &[Heddle, YarnHeartbeat],
            Measure::Throughput => &[Heddle, YarnHeartbeat],
            _ => &[Heddle],
        }
    }

    pub async fn take(self, contender: Contender, scale: Scale) -> Result<Figures> {
        let expiry = [("yarn.nm.liveness-monitor.expiry-interval-ms", "10000")];
        let mut site =
            Site::new(contender, 100 / scale.divisor, if let Measure::Heartbeats = self { &expiry } else { &[] })?;
        let figures = match self {
            Measure::Throughput => throughput(&site, scale).await,
            Measure::Latency => latency(&site, scale).await,
            Measure::Job => job(&site, scale).await,
            Measure::Memory => memory(&mut site, scale).await,
            Measure::Start => start(&site).await,
            Measure::Recovery => recovery(&site, scale).await,
            Measure::Heartbeats => heartbeats(&site, scale).await,
        };
        figures.with_context(|| format!("{contender:?} has failed, and wrote:\n{}", site.log()))
    }
}

/// A manager with `nodes` of `room` containers each, and `apps` that share the queues.
async fn cluster(
    site: &Site,
    scale: Scale,
    (nodes, room): (usize, usize),
    apps: usize,
    habit: Habit,
) -> Result<(Load, Daemon)> {
    let (mut load, manager) = (Load::default(), site.start_manager()?);
    nodes::join(&mut load, site, nodes / scale.divisor, room).await?;
    // None asks before all are in, since a busy YARN takes seconds to admit each.
    let mut lines = Vec::new();
    for app in 0..apps / scale.divisor {
        lines.push(masters::admit(site, (app, app % (100 / scale.divisor))).await?);
    }
    lines.into_iter().for_each(|line| masters::start(&mut load, line, habit));
    if let Habit::Hold(each) = habit {
        load.run_until("the cluster has filled", |books| books.granted >= apps / scale.divisor * each as usize).await?;
    }
    Ok((load, manager))
}

async fn throughput(site: &Site, scale: Scale) -> Result<Figures> {
    let (mut load, manager) = cluster(site, scale, (2000, 128), 200, Habit::Churn(1000)).await?;
    load.run_for(scale.warm_up).await?;
    let sample =
        |load: &Load| anyhow::Ok([load.books().completed as f64, manager.cpu_s()?, cpu_s(std::process::id())?]);
    let (before, began) = (sample(&load)?, Instant::now());
    load.run_for(scale.window).await?;
    load.run_until("a container has completed", |books| books.completed as f64 > before[0]).await?;
    let (after, seconds) = (sample(&load)?, began.elapsed().as_secs_f64());
    let [done, cpu, own_cpu] = [0, 1, 2].map(|index| after[index] - before[index]);
    Ok(vec![
        ("allocations a second", done / seconds),
        ("manager's CPU for each allocation, in µs", 1e6 * cpu / done),
        ("cores used by the manager", cpu / seconds),
        ("cores used by the load", own_cpu / seconds),
    ])
}

async fn latency(site: &Site, scale: Scale) -> Result<Figures> {
    let (mut load, _manager) = cluster(site, scale, (2000, 16), 100, Habit::Hold(160)).await?;
    for user in 0..4 {
        masters::start(&mut load, masters::admit(site, (1000 + user, 0)).await?, Habit::Time);
    }
    load.run_for(scale.warm_up).await?;
    load.books().waits.clear();
    load.run_for(scale.window).await?;
    load.run_until("an ask has been granted", |books| !books.waits.is_empty()).await?;
    let mut waits = std::mem::take(&mut load.books().waits);
    waits.sort_unstable();
    let percentile = |percent| ms(waits[waits.len() * percent / 100]);
    Ok(vec![("ask to grant, median, in ms", percentile(50)), ("ask to grant, p99, in ms", percentile(99))])
}

async fn job(site: &Site, scale: Scale) -> Result<Figures> {
    let (_manager, _agent, mut client) = (site.start_manager()?, site.start_agent()?, site.client("user"));
    let command = format!("{}={} '{}'", masters::ROLE, site.address(8030), std::env::current_exe()?.display());
    let (mut times, began) = (Vec::new(), Instant::now());
    while times.is_empty() || began.elapsed() < scale.warm_up + scale.window {
        let (launch, submitted) =
            (yarn::LaunchContext { commands: vec![command.clone()], ..Default::default() }, Instant::now());
        let app = masters::submit(&mut client, 0, Some(launch)).await?;
        masters::await_report(&mut client, app, |report| report.state() == yarn::AppState::Finished).await?;
        times.extend((submitted > began + scale.warm_up).then(|| submitted.elapsed()));
        // Or each would start at the same point between two heartbeats.
        tokio::time::sleep(Duration::from_millis(fastrand::u64(..1000))).await;
    }
    times.sort_unstable();
    Ok(vec![("submit to finish, in ms", ms(times[times.len() / 2]))])
}

/// A JVM takes what it is allowed, so it gets the smallest of these heaps with which it carries the load.
async fn memory(site: &mut Site, scale: Scale) -> Result<Figures> {
    let mut outcome = Err(anyhow::anyhow!("no heap was tried"));
    for heap_mb in [768, 1024, 1536, 2048, 4096] {
        site.heap_mb = heap_mb;
        site.forget_state()?;
        let run = async {
            let (mut load, manager) = cluster(site, scale, (10_000, 32), 200, Habit::Hold(1000)).await?;
            load.run_for(scale.window).await?;
            Some(manager.resident_mb()?).filter(|&mb| mb > 0.0).context("the manager has died")
        };
        outcome = run.await.map(|mb| vec![("manager's memory, in MiB", mb)]);
        if outcome.is_ok() || !site.has_a_heap() {
            break;
        }
    }
    outcome
}

async fn start(site: &Site) -> Result<Figures> {
    let (began, _manager, mut client) = (Instant::now(), site.start_manager()?, site.client("user"));
    let app = masters::submit(&mut client, 0, None).await?;
    masters::await_report(&mut client, app, |report| report.state() == yarn::AppState::Accepted).await?;
    Ok(vec![("start to first job accepted, in ms", ms(began.elapsed()))])
}

async fn recovery(site: &Site, scale: Scale) -> Result<Figures> {
    let (mut load, manager) = cluster(site, scale, (1000, 16), 100, Habit::Hold(100)).await?;
    masters::start(&mut load, masters::admit(site, (1000, 0)).await?, Habit::Time);
    // Every container has then been reported as running, and every node is in the store.
    load.run_for(Duration::from_secs(2)).await?;
    drop(manager);
    load.run_for(Duration::from_millis(100)).await?;
    let (began, _manager, granted) = (Instant::now(), site.start_manager()?, load.books().granted);
    load.run_until("a new container is granted", |books| books.granted > granted).await?;
    let first_grant = load.books().last_grant.context("there has been no grant")?;
    load.run_until("the nodes are back", |books| books.registrations == 2 * books.nodes.len()).await?;
    let last_return = load.books().last_registration.context("no node has registered")?;

    let yarn::NodesResponse { reports } = site.client("user").call("getClusterNodes", &()).await?;
    let (known, running) = (reports.iter().map(|node| node.containers as usize).sum::<usize>(), 10_000 / scale.divisor);
    ensure!(known >= running, "only {known} of {running} containers were recovered");
    Ok(vec![
        ("last node's return to first new container, in ms", ms(first_grant.saturating_duration_since(last_return))),
        ("restart to first new container, in ms", ms(first_grant - began)),
    ])
}

async fn heartbeats(site: &Site, scale: Scale) -> Result<Figures> {
    let (mut load, manager) = cluster(site, scale, (50_000, 16), 0, Habit::Time).await?;
    let (count, cpu_before) = (load.books().nodes.len(), manager.cpu_s()?);
    load.run_for(scale.warm_up + scale.window).await?;
    let (cores, expired) = (
        (manager.cpu_s()? - cpu_before) / (scale.warm_up + scale.window).as_secs_f64(),
        load.books().registrations - count,
    );
    drop(manager);
    let (began, _manager) = (Instant::now(), site.start_manager()?);
    load.run_until("the nodes are back", |books| books.registrations >= 2 * count + expired).await?;
    Ok(vec![
        ("nodes that expired though they were alive", expired as f64),
        ("cores used for heartbeats", cores),
        ("restart until every node is back, in ms", ms(began.elapsed())),
    ])
}
