//! Owns what the agent's tasks share, and the commands that change it: AMs' calls and the manager's orders.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use heddle_core::exit::{self, Exit};
use heddle_core::{AppId, ContainerId, NodeId};
use heddle_proto::v1;
use heddle_runtime::agent::AgentPlugins;
use heddle_token::{ContainerClaim, TokenError};
use heddle_transport::now_ms;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, timeout_at};

use crate::container::{self, Launch};
use crate::folders::{Folders, is_plain_name};
use crate::keys::Keys;
use crate::ledger::{Activity, Ledger};
use crate::refusal::Refusal;
use crate::{Settings, blocking, endings};

/// How long a call may wait for the agent to register, or to be sent the key of its token.
const MAX_WAIT_FOR_KEYS: Duration = Duration::from_secs(5);

/// The first answer may be to a heartbeat that left before the call came. The second has all that the manager had then.
const ANSWERS_TO_BE_CURRENT: u64 = 2;

/// Whoever takes several of its locks takes the ledger first.
pub struct Node {
    pub id: NodeId,
    pub manager_address: String,
    pub settings: Settings,
    pub folders: Arc<Folders>,
    pub plugins: AgentPlugins,
    /// There is news for the manager.
    pub heartbeat_due: Notify,
    pub health_check_due: Notify,
    ledger: Mutex<Ledger>,
    keys: Mutex<Keys>,
    facts: Mutex<Facts>,
    standing: watch::Sender<Standing>,
    /// Containers, and the clearing up after them and their applications.
    activity: Activity,
}

/// What the agent tells the manager about the node itself.
#[derive(Clone, Default, PartialEq)]
pub struct Facts {
    pub unhealthy: Option<String>,
    /// Empty for none.
    pub label: String,
    pub attributes: BTreeMap<String, String>,
    pub plugins: Vec<v1::Plugin>,
}

#[derive(Clone, Copy, PartialEq)]
enum Standing {
    Unregistered,
    Registered { answers: u64 },
    Closing,
}

impl Node {
    pub fn new(
        id: NodeId,
        manager_address: String,
        settings: Settings,
        folders: Arc<Folders>,
        plugins: AgentPlugins,
    ) -> Node {
        Node {
            ledger: Mutex::new(Ledger::new(settings.token_life.as_millis() as u64)),
            keys: Mutex::new(Keys::new(id.clone())),
            facts: Mutex::default(),
            standing: watch::Sender::new(Standing::Unregistered),
            activity: Activity::default(),
            heartbeat_due: Notify::new(),
            health_check_due: Notify::new(),
            id,
            manager_address,
            settings,
            folders,
            plugins,
        }
    }

    pub fn ledger(&self) -> MutexGuard<'_, Ledger> {
        lock(&self.ledger)
    }

    pub fn keys(&self) -> MutexGuard<'_, Keys> {
        lock(&self.keys)
    }

    pub fn facts(&self) -> Facts {
        lock(&self.facts).clone()
    }

    /// The manager hears of a change at once.
    pub fn update_facts(&self, update: impl FnOnce(&mut Facts)) {
        let mut facts = lock(&self.facts);
        let before = facts.clone();
        update(&mut facts);
        if *facts != before {
            self.heartbeat_due.notify_one();
        }
    }

    pub fn check_health_now(&self) {
        self.health_check_due.notify_one();
    }

    pub async fn start(
        self: &Arc<Self>,
        node_token: &v1::Token,
        container_token: &v1::Token,
        launch: Launch,
    ) -> Result<v1::ContainerStatus, Refusal> {
        let (claim, caller) = self
            .with_current_keys(|keys| {
                if *self.standing.borrow() == Standing::Unregistered {
                    return Err(Refusal::Unregistered);
                }
                let claim = keys.check_container(container_token, now_ms())?;
                let caller = keys.check_caller(node_token, claim.container)?;
                Ok((claim, caller))
            })
            .await?;
        if caller.user != claim.user {
            return Err(Refusal::OtherUser);
        }
        let (id, mut ledger) = (claim.container, self.ledger());
        self.launch(&mut ledger, claim, launch)?;
        ledger.status(id)
    }

    pub async fn stop(&self, node_token: &v1::Token, id: ContainerId) -> Result<v1::ContainerStatus, Refusal> {
        self.with_current_keys(|keys| keys.check_caller(node_token, id)).await?;
        let ledger = self.ledger();
        ledger.stop(id, &endings::stopped_by_master());
        ledger.status(id)
    }

    pub async fn status(&self, node_token: &v1::Token, id: ContainerId) -> Result<v1::ContainerStatus, Refusal> {
        self.with_current_keys(|keys| keys.check_caller(node_token, id)).await?;
        self.ledger().status(id)
    }

    pub fn container_ended(&self, id: ContainerId, exit: Exit) {
        self.ledger().end(id, exit);
        self.heartbeat_due.notify_one();
    }

    /// Carries out the answer to a message that told of the containers in `carried`.
    pub fn obey(self: &Arc<Self>, mut orders: v1::Orders, carried: &[v1::ContainerStatus]) {
        let (now, mut ledger) = (now_ms(), self.ledger());
        self.keys().update(&mut orders);
        ledger.acknowledge(carried, now);
        for id in orders.kill.iter().filter_map(|text| parse(text)) {
            ledger.kill(id, &endings::killed_by_manager(), now);
        }
        for app in orders.finished_application_ids.iter().filter_map(|text| parse(text)) {
            self.finish(&mut ledger, app, now);
        }
        for order in orders.launch {
            self.launch_master(&mut ledger, order, now);
        }
        for (id, order) in orders.signal.iter().filter_map(|order| Some((parse(&order.container_id)?, order))) {
            ledger.signal(id, order.signal());
        }
        for order in orders.resize {
            let Some((id, size)) = parse(&order.container_id).zip(order.size) else { continue };
            if let Some(before) = ledger.resize(id, size.clone(), order.version) {
                tracing::info!("{id} is resized from {} to {}", describe(&before), describe(&size));
            }
        }
        for id in orders.forget.iter().filter_map(|text| parse(text)) {
            ledger.forget(id, now);
        }
        self.standing.send_modify(|standing| match standing {
            Standing::Unregistered => *standing = Standing::Registered { answers: 0 },
            Standing::Registered { answers } => *answers += 1,
            Standing::Closing => {}
        });
    }

    /// Holds starts back until the agent has registered again, perhaps with another manager and other keys.
    pub fn lose_registration(&self) {
        self.standing.send_modify(|standing| {
            if *standing != Standing::Closing {
                *standing = Standing::Unregistered;
            }
        });
    }

    /// Returns once the agent is registered, or is closing.
    pub async fn settled(&self) {
        _ = self.standing.subscribe().wait_for(|standing| *standing != Standing::Unregistered).await;
    }

    /// Drops what no token can need any more.
    pub fn prune(&self) {
        let mut ledger = self.ledger();
        ledger.prune(now_ms());
        self.keys().retain_applications(|app| ledger.has_application(app));
    }

    /// Lets no more containers start.
    pub fn close(&self) {
        self.standing.send_replace(Standing::Closing);
    }

    /// Stops every container, and waits until they have gone with their folders. Call [`Node::close`] first.
    pub async fn stop_containers(&self) {
        self.ledger().stop_all(&endings::agent_stopped());
        self.activity.closed().await;
    }

    /// Runs `check`, and again after each heartbeat for as long as its refusal may be for want of news: an AM can get a
    /// token before the agent gets its key.
    async fn with_current_keys<T>(&self, check: impl Fn(&mut Keys) -> Result<T, Refusal>) -> Result<T, Refusal> {
        let deadline = Instant::now() + MAX_WAIT_FOR_KEYS;
        let mut changes = self.standing.subscribe();
        let mut answers_at_first = None;
        loop {
            let standing = *changes.borrow_and_update();
            let checked = check(&mut self.keys());
            let refusal = match checked {
                Ok(passed) => return Ok(passed),
                Err(refusal) => refusal,
            };
            let refusal = match (standing, &refusal) {
                (Standing::Closing, _) => return Err(Refusal::Closing),
                (Standing::Unregistered, _) => Refusal::Unregistered,
                (
                    Standing::Registered { answers },
                    Refusal::Unregistered | Refusal::Token(TokenError::UnknownKey { .. }),
                ) if answers < *answers_at_first.get_or_insert(answers) + ANSWERS_TO_BE_CURRENT => {
                    self.heartbeat_due.notify_one();
                    refusal
                }
                (Standing::Registered { .. }, _) => return Err(refusal),
            };
            if timeout_at(deadline, changes.changed()).await.is_err() {
                return Err(refusal);
            }
        }
    }

    fn launch(self: &Arc<Self>, ledger: &mut Ledger, claim: ContainerClaim, launch: Launch) -> Result<(), Refusal> {
        // Asked under the ledger's lock, so that `stop_containers` misses none.
        if *self.standing.borrow() == Standing::Closing {
            return Err(Refusal::Closing);
        }
        if !is_plain_name(&claim.user) {
            return Err(Refusal::Invalid(format!("the user {:?} cannot be the name of a folder", claim.user)));
        }
        let inbox = ledger.admit(&claim)?;
        tracing::debug!("starting {} for {}", claim.container, claim.user);
        self.spawn(container::run(self.clone(), claim, launch, inbox));
        self.heartbeat_due.notify_one();
        Ok(())
    }

    fn launch_master(self: &Arc<Self>, ledger: &mut Ledger, order: v1::orders::MasterLaunch, now: u64) {
        // An order that is repeated, or that a kill has overtaken, calls for nothing.
        let Some(id) = parse(&order.container_id).filter(|&id| ledger.check_new(id).is_ok()) else { return };
        let claim = self.keys().check_container(&order.container_token.unwrap_or_default(), now);
        let launched =
            claim.and_then(|claim| self.launch(ledger, claim, Launch::check(order.launch, order.master_token)?));
        if let Err(refusal) = launched {
            tracing::warn!("cannot launch the AM in {id}: {refusal}");
            let status = if refusal == Refusal::Closing { exit::ABORTED } else { exit::INVALID };
            ledger.admit_failed(id, Exit::new(status, format!("cannot launch the AM: {refusal}")));
            self.heartbeat_due.notify_one();
        }
    }

    fn finish(&self, ledger: &mut Ledger, app: AppId, now: u64) {
        let Some(containers) = ledger.finish(app, &endings::application_finished(app), now) else { return };
        let folders = self.folders.clone();
        self.spawn(async move {
            containers.closed().await;
            blocking(move || folders.finish(app)).await;
        });
    }

    /// Spawns work that a shutdown waits for.
    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        let active = self.activity.subscribe();
        tokio::spawn(async move {
            work.await;
            drop(active);
        });
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// An id in an order.
fn parse<T: std::str::FromStr<Err = heddle_core::BadId>>(text: &str) -> Option<T> {
    text.parse().inspect_err(|cause| tracing::warn!("ignoring an order from the manager: {cause}")).ok()
}

pub fn describe(size: &v1::Resources) -> String {
    let others: String = size.others.iter().map(|(name, amount)| format!(", {amount} {name}")).collect();
    format!("{} MB, {} vcores{others}", size.memory_mb, size.vcores)
}
