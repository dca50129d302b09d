//! What YARN's `/ws/v1/cluster/apps` returns. It has no containers, so each application's memory and vcores over time
//! are made into containers of one vcore that last as long as it ran.

use anyhow::Result;
use serde::Deserialize;

use super::{Entries, Job, RunTimes, Size, Source, Tasks};

#[derive(Deserialize)]
struct Answer {
    apps: Option<List>,
}

/// It is in no order, so it is read whole. Only these few fields of each are kept.
#[derive(Deserialize)]
struct List {
    #[serde(default)]
    app: Vec<App>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct App {
    id: String,
    user: String,
    queue: String,
    name: Option<String>,
    application_type: Option<String>,
    /// With commas between.
    application_tags: Option<String>,
    priority: Option<i32>,
    started_time: u64,
    #[serde(default)]
    launch_time: u64,
    finished_time: u64,
    memory_seconds: u64,
    vcore_seconds: u64,
}

fn job(app: App) -> Result<Job> {
    let ran_ms = app.finished_time.saturating_sub(app.launch_time.max(app.started_time)).max(1);
    let count = (app.vcore_seconds.saturating_mul(1000) / ran_ms).max(1);
    let size = Size::new((app.memory_seconds / app.vcore_seconds).clamp(1, 1 << 30) as i64, 1);
    let tasks = vec![Tasks { size, run_ms: RunTimes::repeated(ran_ms, count), ..Tasks::default() }];
    let (name, kind) = (app.name.unwrap_or(app.id), app.application_type.unwrap_or_default());
    let tags = app.application_tags.unwrap_or_default();
    let tags = tags.split(',').map(str::trim).filter(|tag| !tag.is_empty()).map(Into::into).collect();
    let App { user, queue, priority, started_time: submitted, .. } = app;
    Job { submitted, user, queue, name, kind, tags, priority, tasks, ..Job::default() }.check()
}

/// Those that have not ended, or that never had a container, are left out.
pub fn read(source: Source) -> Result<Entries> {
    let mut apps = serde_json::from_reader::<_, Answer>(source)?.apps.map_or_else(Vec::new, |list| list.app);
    apps.retain(|app| app.finished_time > 0 && app.vcore_seconds > 0);
    apps.sort_by_key(|app| app.started_time);
    Ok(Box::new(apps.into_iter().map(|app| {
        let id = app.id.clone();
        Ok((job(app).map_err(|cause| cause.context(id))?, 1))
    })))
}
