//! Owns the making of the agent's parts. Each is handed those that it uses, which are made before it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use heddle_auxiliary::Services;
use heddle_core::NodeId;
use heddle_runtime::Runtime;
use heddle_runtime::agent::AgentPlugins;
use heddle_transport::now_ms;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::access::{Access, KeyRing};
use crate::api::{ApiParts, Handle};
use crate::applications::Applications;
use crate::containers::{Admission, Cleanup, Environment, Preparer, Recovery, Runner};
use crate::files::{Cache, Disks};
use crate::health::labels::Provider;
use crate::health::{self, HealthChecks, Readiness, SharedFacts};
use crate::history::{Consumption, Events, Receipts, Statements};
use crate::ledger::{NodeLedger, Room, SharedLedger};
use crate::logs::{LogReports, LogStreams, Uploader};
use crate::manager::{Delivery, DeliveryParts, Link, OrderHandler, Tracker, TrackerParts};
use crate::registration::Registration;
use crate::settings::Settings;
use crate::shim::Shims;
use crate::state_folder::StateFolder;
use crate::tasks::Tasks;

/// What the start has opened before the parts are made.
pub struct Opened {
    pub id: NodeId,
    /// 0 if the agent serves no HTTP.
    pub http_port: u16,
    pub manager_address: String,
    pub link: Link,
    pub data: PathBuf,
    pub state: Arc<StateFolder>,
    pub disks: Arc<Disks>,
    pub health_schedule: Arc<health::Schedule>,
    pub runtime: Runtime,
    pub plugins: Arc<AgentPlugins>,
    pub services: Arc<Services>,
}

/// Those that the agent's chores and its shutdown work on. No part is handed this.
pub struct Parts {
    pub id: NodeId,
    pub data: PathBuf,
    pub kill_grace: Duration,
    /// Whether containers outlive an agent that is killed, and whether they outlive one that is stopped.
    pub recovers: bool,
    pub is_supervised: bool,
    pub handle: Handle,
    pub access: Arc<Access>,
    pub keys: Arc<KeyRing>,
    pub registration: Arc<Registration>,
    pub state: Arc<StateFolder>,
    pub ledger: SharedLedger,
    pub applications: Arc<Applications>,
    pub services: Arc<Services>,
    pub disks: Arc<Disks>,
    pub cache: Arc<Cache>,
    pub shims: Arc<Shims>,
    pub cleanup: Arc<Cleanup>,
    pub uploader: Option<Arc<Uploader>>,
    pub log_streams: Arc<LogStreams>,
    pub readiness: Arc<Readiness>,
    pub health: Arc<HealthChecks>,
    pub facts: Arc<SharedFacts>,
    pub providers: Vec<Provider>,
    pub tasks: Tasks,
    /// Cancelled just before the agent's port closes.
    pub serving_ends: CancellationToken,
}

/// Makes the parts, and has them take up what an earlier agent left. Blocks, and needs Tokio's context.
pub fn make(settings: Settings, opened: Opened) -> anyhow::Result<(Parts, Tracker)> {
    let Opened {
        id,
        http_port,
        manager_address,
        link,
        data,
        state,
        disks,
        health_schedule,
        runtime,
        plugins,
        services,
    } = opened;
    let access = Arc::new(settings.access);
    let oci = Arc::new(settings.oci);
    let container_settings = Arc::new(settings.containers);
    let (recovers, queue_limit) = (container_settings.recovers, settings.manager.queue_limit);

    // A part notifies this when it has news for the manager.
    let heartbeat_due = Arc::new(Notify::new());
    let registration = Arc::new(Registration::default());
    let serving_ends = CancellationToken::new();
    let tasks = Tasks::default();

    // What is on record.
    let room = Room::new(settings.manager.size.clone(), container_settings.devices.all(), queue_limit);
    let ledger = SharedLedger::new(NodeLedger::new(settings.token_life.as_millis() as u64, room));
    let keys = Arc::new(KeyRing::new(id.clone(), state.node.clone(), registration.clone(), heartbeat_due.clone()));
    let applications = Arc::new(Applications::open(state.applications.clone())?);
    let cache = Cache::open(disks.clone(), state.cache.clone(), settings.cache, recovers)?;
    let shims = Arc::new(Shims::new(state.shims.clone(), recovers));
    let started = now_ms();
    let receipts = Arc::new(Receipts::open(state.node.0.join("receipts"), recovers)?);
    let consumption = Arc::new(Consumption::default());
    let events = Arc::new(Events::default());

    // Health.
    let facts = Arc::new(SharedFacts::new(heartbeat_due.clone()));
    let readiness = Arc::new(Readiness::new(
        data.clone(),
        settings.cgroup_hierarchy,
        oci.clone(),
        state.clone(),
        plugins.clone(),
        ledger.clone(),
    ));
    let health = Arc::new(HealthChecks {
        node: id.clone(),
        interval: settings.health_interval,
        schedule: health_schedule.clone(),
        plugins: plugins.clone(),
        disks: disks.clone(),
        readiness: readiness.clone(),
        facts: facts.clone(),
    });

    // Logs.
    let log_reports = Arc::new(LogReports::new(heartbeat_due.clone()));
    let uploader = settings.aggregation.map(|aggregation| {
        let marks = state.uploads.clone();
        Arc::new(Uploader::new(aggregation, id.clone(), marks, ledger.clone(), disks.clone(), log_reports.clone()))
    });
    let log_streams = Arc::new(LogStreams::new(
        id.clone(),
        ledger.clone(),
        applications.clone(),
        disks.clone(),
        registration.closing.clone(),
        serving_ends.clone(),
    ));

    // Containers.
    let environment = Environment {
        settings: container_settings.clone(),
        node: id.clone(),
        http_port,
        manager_address: manager_address.clone(),
        security: access.security.clone(),
        services: services.clone(),
    };
    let preparer = Preparer {
        settings: container_settings.clone(),
        oci,
        environment,
        plugins: plugins.clone(),
        applications: applications.clone(),
        disks: disks.clone(),
        cache: cache.clone(),
        file_systems: Arc::new(settings.file_systems),
        readiness: readiness.clone(),
        health_schedule: health_schedule.clone(),
    };
    let hold = Delivery::first_hold(&data, &plugins);
    let runner = Arc::new(Runner {
        settings: container_settings.clone(),
        preparer,
        hold: hold.clone(),
        ledger: ledger.clone(),
        journals: state.containers.clone(),
        applications: applications.clone(),
        services: services.clone(),
        disks: disks.clone(),
        cache: cache.clone(),
        shims: shims.clone(),
        uploader: uploader.clone(),
        receipts: receipts.clone(),
        consumption: consumption.clone(),
        health_schedule: health_schedule.clone(),
        heartbeat_due: heartbeat_due.clone(),
    });
    let admission = Arc::new(Admission {
        runner: runner.clone(),
        ledger: ledger.clone(),
        keys: keys.clone(),
        registration: registration.clone(),
        services: services.clone(),
        tasks: tasks.clone(),
        heartbeat_due: heartbeat_due.clone(),
    });
    let cleanup = Arc::new(Cleanup {
        retention: settings.log_retention,
        applications: applications.clone(),
        services: services.clone(),
        disks: disks.clone(),
        cache: cache.clone(),
        uploader: uploader.clone(),
        upload_marks: state.uploads.clone(),
        log_reports: log_reports.clone(),
        tasks: tasks.clone(),
        closing: registration.closing.clone(),
    });
    let recovery = Recovery {
        recovers,
        state: &state,
        keys: &keys,
        ledger: &ledger,
        applications: &applications,
        disks: &disks,
        log_reports: &log_reports,
        runner: &runner,
        cleanup: &cleanup,
        tasks: &tasks,
    };
    recovery.run()?;

    // What AMs and clients call.
    let handle = Handle::new(ApiParts {
        id: id.clone(),
        started,
        size: settings.manager.size.clone(),
        access: access.clone(),
        keys: keys.clone(),
        registration: registration.clone(),
        admission: admission.clone(),
        ledger: ledger.clone(),
        applications: applications.clone(),
        services: services.clone(),
        disks: disks.clone(),
        cache: cache.clone(),
        log_streams: log_streams.clone(),
        events: events.clone(),
        facts: facts.clone(),
        plugins: plugins.clone(),
        heartbeat_due: heartbeat_due.clone(),
    });

    // The link to the manager.
    let orders = Arc::new(OrderHandler {
        queue_limit,
        ledger: ledger.clone(),
        keys: keys.clone(),
        registration: registration.clone(),
        admission,
        applications: applications.clone(),
        cleanup: cleanup.clone(),
        journals: state.containers.clone(),
        tasks: tasks.clone(),
        heartbeat_due: heartbeat_due.clone(),
    });
    let delivery = Delivery::new(
        &data,
        DeliveryParts {
            runtime,
            plugins: plugins.clone(),
            hold,
            health_schedule,
            heartbeat_due: heartbeat_due.clone(),
        },
    );
    let tracker_parts = TrackerParts {
        settings: settings.manager,
        id: id.clone(),
        http_port,
        devices: container_settings.devices.describe(),
        manager_address,
        registration: registration.clone(),
        ledger: ledger.clone(),
        keys: keys.clone(),
        applications: applications.clone(),
        facts: facts.clone(),
        log_reports,
        plugins,
        orders,
        heartbeat_due,
    };
    let tracker = Tracker::new(tracker_parts, link, delivery, Statements::new(receipts, consumption, events));

    let parts = Parts {
        id,
        data,
        kill_grace: container_settings.kill_grace,
        recovers,
        is_supervised: settings.is_supervised,
        handle,
        access,
        keys,
        registration,
        state,
        ledger,
        applications,
        services,
        disks,
        cache,
        shims,
        cleanup,
        uploader,
        log_streams,
        readiness,
        health,
        facts,
        providers: settings.providers,
        tasks,
        serving_ends,
    };
    Ok((parts, tracker))
}
