//! Runs a shadow on a thread of its own, for as long as its caller listens.

use std::thread;
use std::time::{Duration, Instant};

use heddle_manager_core::{Command, PluginCommand};
use heddle_proto::v1;
use heddle_runtime::{Baseline, Differences, Installed, Kind, Shadow};
use tokio::sync::Semaphore;

use super::admin::Answers;
use super::changes::unwritable;
use crate::browse::ShadowRuns;
use crate::handle::blocking;
use crate::{Error, Handle, Result, wire};

const MAX_SHADOWS: usize = 4;
pub(super) const REPORT_INTERVAL: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_millis(50);
/// For a scheduler and the order plugin that it calls, each of which may use 512 KiB.
const STACK_BYTES: usize = 4 << 20;

static SHADOWS: Semaphore = Semaphore::const_new(MAX_SHADOWS);

pub(super) type Reports = Answers<v1::ShadowReport>;

impl Handle {
    pub(super) async fn start_shadow(&self, request: v1::ShadowRequest, reports: Reports) -> Result<()> {
        let busy = |_| Error::invalid(format!("{MAX_SHADOWS} shadows are running already"));
        let place = SHADOWS.try_acquire().map_err(busy)?;
        let duration = Duration::from_millis(request.duration_ms);
        let (plugin, info, content) = self.examine(request.component).await?;
        if plugin.kind == Kind::Launch {
            return self.shadow_on_agents(plugin, wire::plugin(info), content, duration, reports).await;
        }
        let baseline: Box<Baseline> = self.call(Command::Plugins(PluginCommand::Baseline)).await?;
        let catalog = self.0.catalog.get();
        let loaded = blocking(move || {
            let file = catalog.draft(&content).map_err(unwritable)?;
            let loaded = Shadow::load(*baseline, &Installed { path: file.to_path_buf(), ..plugin });
            loaded.map_err(Error::bad_config)
        });
        let (shadow, feed) = loaded.await??;
        self.run(Command::Plugins(PluginCommand::Feed(Box::new(feed)))).await?;
        let thread = thread::Builder::new().name("plugin-shadow".into()).stack_size(STACK_BYTES);
        let runs = self.0.shadows.clone();
        let spawned = thread.spawn(move || {
            follow(shadow, duration, &reports, &runs);
            drop(place);
        });
        spawned.map(drop).map_err(|cause| Error::internal(format!("cannot start a thread: {cause}")))
    }
}

fn follow(mut shadow: Shadow, duration: Duration, reports: &Reports, runs: &ShadowRuns) {
    let run = runs.begin(report(&shadow, String::new()));
    let (began, mut due, mut failure) = (Instant::now(), Duration::ZERO, None);
    while failure.is_none() && began.elapsed() < duration && !reports.is_closed() {
        failure = shadow.step(PATIENCE).err();
        if began.elapsed() >= due {
            due = began.elapsed() + REPORT_INTERVAL;
            let latest = report(&shadow, String::new());
            runs.note(run, &latest, false);
            // A caller that is slow to read misses a report, and the next one says it all.
            let _ = reports.try_send(Ok(latest));
        }
    }
    let last = report(&shadow, failure.unwrap_or_default());
    drop(shadow);
    runs.note(run, &last, true);
    let _ = reports.blocking_send(Ok(last));
}

fn report(shadow: &Shadow, failure: String) -> v1::ShadowReport {
    let Differences {
        same,
        other_node,
        only_live,
        only_candidate,
        preempted,
        other_decision,
        vetoed,
        other_victim,
        examples,
    } = shadow.differences().clone();
    let candidate = Some(wire::plugin(shadow.candidate()));
    v1::ShadowReport {
        candidate,
        failure,
        same,
        other_node,
        only_live,
        only_candidate,
        preempted,
        other_decision,
        examples,
        other_plan: 0,
        vetoed,
        other_victim,
    }
}
