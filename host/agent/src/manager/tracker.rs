//! Owns the conversation with the manager: registering, heartbeats, resyncs and leaving.

use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use heddle_core::NodeId;
use heddle_proto::v1::agent_message::Message;
use heddle_proto::v1::orders::Action;
use heddle_proto::v1::{self, node_report};
use heddle_runtime::agent::AgentPlugins;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::link::{Failure, Link};
use super::{Delivery, OrderHandler};
use crate::access::KeyRing;
use crate::applications::Applications;
use crate::blocking;
use crate::health::{Facts, SharedFacts};
use crate::history::Statements;
use crate::ledger::SharedLedger;
use crate::logs::LogReports;
use crate::registration::Registration;
use crate::system::machine::Meter;
use crate::system::size::describe;

/// The pause before a message is repeated doubles from the one to the other.
const FIRST_RETRY_PAUSE: Duration = Duration::from_millis(25);
const MAX_RETRY_PAUSE: Duration = Duration::from_secs(2);

/// For a manager that names none. YARN's default.
const DEFAULT_INTERVAL: Duration = Duration::from_secs(1);

/// How long a shutdown waits to tell the manager.
const MAX_LEAVE: Duration = Duration::from_secs(2);

/// What the config has the node offer the manager, and ask of it.
#[derive(Debug)]
pub struct Settings {
    pub size: v1::Resources,
    pub physical: v1::Resources,
    /// How many opportunistic containers may wait.
    pub queue_limit: usize,
    /// `None` if utilization is not measured.
    pub meter_interval: Option<Duration>,
    /// The oldest version of a manager that it serves, as its numbers.
    pub min_manager_version: Vec<u32>,
}

/// What a tracker reports from, and passes answers on to.
pub struct TrackerParts {
    pub settings: Settings,
    pub id: NodeId,
    /// 0 if the agent serves no HTTP.
    pub http_port: u16,
    pub devices: Vec<v1::Device>,
    pub manager_address: String,
    pub registration: Arc<Registration>,
    pub ledger: SharedLedger,
    pub keys: Arc<KeyRing>,
    pub applications: Arc<Applications>,
    pub facts: Arc<SharedFacts>,
    pub log_reports: Arc<LogReports>,
    pub plugins: Arc<AgentPlugins>,
    pub orders: Arc<OrderHandler>,
    pub heartbeat_due: Arc<Notify>,
}

pub struct Tracker {
    parts: TrackerParts,
    link: Link,
    delivery: Delivery,
    meter: Option<Meter>,
    statements: Statements,
    /// That of the last orders, or `None` if the next message is to be a registration.
    response_id: Option<u32>,
    /// The message to repeat, unchanged, until it is answered.
    unanswered: Option<Message>,
    /// What the messages so far have said.
    reported: Facts,
    /// As the manager has it.
    size: v1::Resources,
}

impl Tracker {
    pub fn new(parts: TrackerParts, link: Link, delivery: Delivery, statements: Statements) -> Tracker {
        let (meter, size) = (parts.settings.meter_interval.map(Meter::new), parts.settings.size.clone());
        Tracker {
            parts,
            link,
            delivery,
            meter,
            statements,
            size,
            response_id: None,
            unanswered: None,
            reported: Facts::default(),
        }
    }

    /// Goes on until the manager refuses the node or orders it down, and gives the reason. Safe to cancel.
    pub async fn run(&mut self) -> anyhow::Error {
        let address = self.parts.manager_address.clone();
        // Set while the manager is out of reach.
        let mut retry_pause: Option<Duration> = None;
        loop {
            let outcome = self.exchange().await;
            self.parts.registration.set_connected(outcome.is_ok() && self.response_id.is_some());
            match outcome {
                Ok(interval) => {
                    if retry_pause.take().is_some() {
                        tracing::info!("reached the manager at {address}");
                    }
                    self.wait(interval).await;
                }
                Err(Failure::Refused(reason)) if self.response_id.is_none() => {
                    return anyhow!("the manager at {address} refused the node {}: {reason}", self.parts.id);
                }
                Err(Failure::Refused(reason)) => {
                    return anyhow!("the manager at {address} ordered the node {} down: {reason}", self.parts.id);
                }
                Err(Failure::Broken(cause)) => {
                    if retry_pause.is_none() {
                        tracing::warn!("cannot reach the manager at {address}, and will keep trying: {cause}");
                    }
                    let pause = retry_pause.map_or(FIRST_RETRY_PAUSE, |pause| MAX_RETRY_PAUSE.min(pause * 2));
                    retry_pause = Some(pause);
                    // Spread out, so that a cluster's agents do not all return in the same instant.
                    sleep(pause.mul_f32(0.5 + fastrand::f32() / 2.0)).await;
                }
            }
        }
    }

    /// Reports the exits that are still unreported, and unregisters. Gives up soon on a manager that is out of reach.
    pub async fn leave(mut self) {
        let leave = async {
            // The first may only repeat a message that was cut short.
            for _ in 0..2 {
                if self.response_id.is_some() && self.parts.ledger.lock().has_unreported_exits() {
                    self.exchange().await?;
                }
            }
            self.link.leave(self.envelope(Message::Departure(v1::Departure {}))).await
        };
        let cause = match timeout(MAX_LEAVE, leave).await {
            Ok(Ok(())) => return,
            Ok(Err(Failure::Broken(cause) | Failure::Refused(cause))) => cause,
            Err(_) => "no answer".into(),
        };
        tracing::info!("left without telling the manager: {cause}");
    }

    /// Holds starts back until the agent has registered again, and has the last reports on logs repeated then.
    pub fn lose_registration(&self) {
        self.parts.log_reports.repeat_last();
        self.parts.registration.lose();
    }

    async fn wait(&mut self, interval: Duration) {
        tokio::select! {
            () = sleep(interval) => {}
            () = self.parts.heartbeat_due.notified() => {}
            woken = self.link.woken() => if !woken {
                sleep(FIRST_RETRY_PAUSE).await;
            }
        }
    }

    /// Sends one message and acts on its answer. Gives the time until the next.
    async fn exchange(&mut self) -> Result<Duration, Failure> {
        self.statements.tidy();
        let message = self.unanswered.take().unwrap_or_else(|| self.compose());
        self.unanswered = Some(message.clone());
        let mut orders = self.link.exchange(self.envelope(message)).await?;
        let report = match self.unanswered.take() {
            Some(Message::Registration(registration)) => registration.report,
            Some(Message::Heartbeat(heartbeat)) => heartbeat.report,
            Some(Message::Departure(_)) | None => None,
        };
        match orders.action() {
            Action::Shutdown => return Err(Failure::Refused(orders.message)),
            Action::Resync => {
                tracing::warn!("the manager asks the node to register again: {}", orders.message);
                self.lose_registration();
                return Ok(self.response_id.take().map_or(MAX_RETRY_PAUSE, |_| Duration::ZERO));
            }
            Action::Normal => {}
        }

        self.statements.recorded(orders.recorded);
        self.delivery.take(orders.plugin_delivery.take()).await;
        let (version, least) = (&orders.manager_version, &self.parts.settings.min_manager_version);
        if self.response_id.is_none() && heddle_core::Settings::version_numbers(version) < *least {
            let key = "heddle.agent.min-manager-version";
            return Err(Failure::Refused(format!("its own version, {version}, is below {key}")));
        }
        if let Some(renewed) = orders.renewed.take() {
            let applications = self.parts.applications.clone();
            blocking(move || applications.take_renewed(renewed)).await;
        }
        match self.response_id.replace(orders.response_id) {
            None => {
                self.parts.plugins.set_manager_is_shared(orders.shared);
                let (id, size) = (&self.parts.id, describe(&self.parts.settings.size));
                tracing::info!("registered as {id} with {size}, under a manager of version {}", orders.manager_version);
            }
            // Of all orders, only a signal would do something the second time.
            Some(last) if last == orders.response_id => orders.signal.clear(),
            Some(_) => {}
        }
        if !orders.message.is_empty() {
            tracing::warn!("the manager says: {}", orders.message);
        }
        if let Some(size) = orders.size.take().filter(|size| *size != self.size) {
            tracing::info!("the node's size is now {}", describe(&size));
            self.parts.ledger.lock().change_room(|room| room.set_size(size.clone()));
            self.size = size;
        }
        let interval = Some(orders.next_heartbeat_ms).filter(|&ms| ms > 0);
        self.parts.orders.obey(orders, &report.unwrap_or_default().containers);
        Ok(interval.map_or(DEFAULT_INTERVAL, |ms| Duration::from_millis(ms.into())))
    }

    fn envelope(&self, message: Message) -> v1::AgentMessage {
        v1::AgentMessage { node_id: self.parts.id.to_string(), message: Some(message) }
    }

    fn compose(&mut self) -> Message {
        let report = Some(self.report());
        let Some(response_id) = self.response_id else {
            let survivors = self.parts.ledger.lock().survivors();
            return Message::Registration(v1::Registration {
                survivors,
                devices: self.parts.devices.clone(),
                version: env!("CARGO_PKG_VERSION").into(),
                size: Some(self.parts.settings.size.clone()),
                physical: Some(self.parts.settings.physical.clone()),
                http_port: self.parts.http_port.into(),
                report,
                application_ids: self.parts.ledger.lock().applications().map(|app| app.to_string()).collect(),
            });
        };
        let (container_key_id, node_key_id) = self.parts.keys.lock().ids();
        let (renewed_digest, events) = (self.parts.applications.renewed_digest(), Vec::new());
        Message::Heartbeat(v1::Heartbeat { response_id, report, container_key_id, node_key_id, renewed_digest, events })
    }

    fn report(&mut self) -> v1::NodeReport {
        let registering = self.response_id.is_none();
        let facts = self.parts.facts.get();
        let reported = std::mem::replace(&mut self.reported, facts.clone());
        let (containers, held_devices) = {
            let ledger = self.parts.ledger.lock();
            (ledger.report(registering), ledger.held_devices())
        };
        let mut report = v1::NodeReport {
            unhealthy: facts.unhealthy(),
            unready: facts.unready,
            complaints: facts.complaints,
            containers,
            held_devices,
            launch_shadows: self.delivery.shadows(&self.parts.id),
            utilization: self.meter.as_mut().map(Meter::utilization),
            label: (registering || facts.label != reported.label).then_some(facts.label),
            attributes: (registering || facts.attributes != reported.attributes)
                .then_some(node_report::Attributes { values: facts.attributes }),
            plugins: (registering || facts.plugins != reported.plugins)
                .then_some(node_report::Plugins { plugins: facts.plugins }),
            log_uploads: self.parts.log_reports.take(),
            queue_limit: self.parts.settings.queue_limit.try_into().unwrap_or(u32::MAX),
            plugin_wish: Some(self.delivery.request()),
            ..v1::NodeReport::default()
        };
        self.statements.add_to(&mut report, registering);
        report
    }
}
