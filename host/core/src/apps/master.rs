//! The AM protocol, after YARN's `ApplicationMasterService`.
//!
//! An allocate call is taken in two halves, [`Cluster::ask`] and [`Cluster::answer`], so that the scheduler can take a
//! turn in between and the reply can wait for news.

use std::sync::Arc;

use crate::exit::Exit;
use crate::hooks::Amended;
use crate::ledger::AskDefinition;
use crate::machine::{AppEvent, AttemptEvent, AttemptState, ContainerEvent, ContainerState};
use crate::{
    AppAcls, AppKey, AskRequest, AttemptId, Cluster, ContainerId, DeviceId, Endpoint, Error, FinalStatus, NodeId,
    NodeReport, Policy, Rejection, Resize, Resources, Time, next_response_id, text,
};

const MAX_URL_BYTES: usize = 4096;

#[derive(Clone, Debug, PartialEq)]
pub struct Grant {
    pub id: ContainerId,
    pub node: NodeId,
    pub size: Resources,
    pub priority: i32,
    pub request_id: i64,
    pub version: u32,
    pub allocated: Time,
    pub partition: Arc<str>,
    pub master: bool,
    /// The port of the node's pages.
    pub http_port: u16,
    /// Whether its last resize made it larger.
    pub grew: bool,
    pub opportunistic: bool,
    /// Its allocation tags.
    pub tags: Vec<String>,
    /// For a resource of which it has none here, its agent picks.
    pub devices: Vec<DeviceId>,
}

#[derive(Clone, Debug)]
pub struct Registered {
    pub user: String,
    pub queue: String,
    pub max_allocation: Resources,
    /// The running containers that earlier attempts left.
    pub kept: Vec<Grant>,
    /// A managed AM's own container, unless its node has yet to return after a restart.
    pub own: Option<Grant>,
    pub acls: AppAcls,
}

#[derive(Clone, Debug, Default)]
pub struct Allocate {
    /// That of the last answer.
    pub response_id: u32,
    pub progress: f32,
    pub asks: Vec<AskRequest>,
    pub release: Vec<ContainerId>,
    pub avoid: Vec<String>,
    pub stop_avoiding: Vec<String>,
    pub resizes: Vec<Resize>,
    pub reclasses: Vec<crate::Reclass>,
    /// The AM would not use a container that is smaller than it asked for, so no plugin may shrink its asks.
    pub keeps_size: bool,
    /// Replaces the one that the AM registered, unless empty.
    pub tracking_url: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Answer {
    pub response_id: u32,
    /// The application's owner, for its tokens.
    pub user: String,
    pub granted: Vec<Grant>,
    pub completed: Vec<(ContainerId, Exit)>,
    pub resized: Vec<Grant>,
    pub resize_errors: Vec<ResizeError>,
    pub rejected: Vec<Rejection>,
    /// What `admission` plugins have done since the last answer, and had not done before.
    pub amended: Vec<Amended>,
    pub headroom: Resources,
    pub updated_nodes: Vec<NodeReport>,
    pub node_count: u32,
    pub to_be_preempted: Vec<ContainerId>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResizeError {
    pub id: ContainerId,
    /// YARN's word for it.
    pub reason: &'static str,
    pub current_version: u32,
}

#[derive(Clone, Debug, Default)]
pub struct Unregistration {
    pub status: FinalStatus,
    pub diagnostics: String,
    /// Where its history is, if anywhere. It replaces the AM's own page, which goes with the AM.
    pub tracking_url: String,
}

impl Cluster {
    pub fn register_master(&mut self, id: AttemptId, endpoint: Endpoint) -> Result<Registered, Error> {
        let key = self.current(id)?;
        text::bounded("the host", &endpoint.host, MAX_URL_BYTES)?;
        text::bounded("the tracking URL", &endpoint.tracking_url, MAX_URL_BYTES)?;
        let again = self.apps[key].absent.as_mut().is_some_and(|absent| std::mem::take(&mut absent.must_register));
        let is_repeat = endpoint.nonce != 0 && endpoint.nonce == self.apps[key].attempt().endpoint.nonce;
        match self.apps[key].attempt().state {
            _ if again || is_repeat => self.note_app(key),
            AttemptState::Allocated | AttemptState::Launched => {
                self.attempt_event(key, AttemptEvent::Register);
                self.app_event(key, AppEvent::AttemptRegistered);
            }
            AttemptState::Running | AttemptState::Finishing => {
                return Err(Error::AlreadyRegistered(format!("Application Master is already registered : {}", id.app)));
            }
            state => return Err(Error::WrongState(format!("{id} is {state}, so it has no AM yet"))),
        }
        self.heard_from_master(key);
        let app = &mut self.apps[key];
        app.attempt_mut().endpoint = Endpoint { tethered: app.attempt().endpoint.tethered, ..endpoint };
        app.news.last_node_update = self.nodes.last_update();

        let app = &self.apps[key];
        let mut kept: Vec<_> = self.containers.of_app(key).iter().map(|&key| self.grant(key)).collect();
        let own = kept.iter().find(|grant| grant.master).cloned();
        kept.retain(|grant| grant.id.attempt != id);
        kept.sort_by_key(|grant| grant.id);
        let facts = &app.record.facts;
        let max_allocation = self.max_allocation(self.queues.get(&facts.queue));
        let acls = app.record.acls.clone();
        Ok(Registered { user: facts.user.clone(), queue: facts.queue.clone(), max_allocation, kept, own, acls })
    }

    /// Takes an allocate call whole, or refuses it whole. If it repeats the last one, this gives the last answer, and
    /// [`Cluster::answer`] must not follow. Repeating one that has no answer yet does no harm.
    pub fn ask(&mut self, id: AttemptId, mut call: Allocate) -> Result<Option<Arc<Answer>>, Error> {
        let key = self.registered(id)?;
        let finishing = self.apps[key].attempt().state == AttemptState::Finishing;
        if !finishing {
            self.heard_from_master(key);
        }
        let last = &self.apps[key].news.last_answer;
        if next_response_id(call.response_id) == last.response_id {
            return Ok(Some(last.clone()));
        }
        if call.response_id != last.response_id {
            let (expected, given) = (last.response_id, call.response_id);
            return Err(Error::StaleResponseId(format!("{id} should send the response id {expected}, not {given}")));
        }
        text::bounded("the tracking URL", &call.tracking_url, MAX_URL_BYTES)?;
        self.complete_amendments(key, &mut call.asks)?;
        self.inherit_expected_run(key, &mut call.asks);
        let (requested, notes) = self.review_asks(key, &mut call.asks, call.keeps_size)?;
        let facts = self.check_asks(key, &call.asks).map_err(|error| Amended::blame(&notes, error))?;
        let terms = call.asks.iter().map(|request| self.check_terms(key, request)).collect::<Result<Vec<_>, _>>()?;
        self.check_ask_tags(key, &call.asks)?;
        let blacklist = self.check_blacklist(key, &call.avoid, &call.stop_avoiding)?;
        call.release.iter().try_for_each(|&container| self.check_release(key, container))?;

        self.attempt_event(key, AttemptEvent::StatusUpdate);
        for completion in self.apps.acknowledge_exits(key) {
            self.let_node_forget(completion.id, &completion.node);
        }
        // The rest of a call can be taken twice, but a resize would fail the second time for its version.
        let taken = self.apps[key].news.open_call.get_or_insert_default();
        call.resizes.retain(|resize| !taken.contains(&(resize.id, resize.version)));
        call.reclasses.retain(|reclass| !taken.contains(&(reclass.id, reclass.version)));
        taken.extend(call.resizes.iter().map(|resize| (resize.id, resize.version)));
        taken.extend(call.reclasses.iter().map(|reclass| (reclass.id, reclass.version)));
        if !finishing {
            self.apps[key].record.progress = if call.progress > 0.0 { call.progress.min(1.0) } else { 0.0 };
            if !call.tracking_url.is_empty() {
                self.apps[key].attempt_mut().endpoint.tracking_url = call.tracking_url;
            }
            if let Some(places) = blacklist {
                self.set_blacklist(key, places);
                self.refuse_blacklisted_growths(key);
            }
            self.note_amended_asks(key, notes);
            for (((facts, terms), request), requested) in facts.into_iter().zip(terms).zip(call.asks).zip(requested) {
                let opportunistic = self.is_opportunistic(&request);
                self.set_ask(AskDefinition {
                    facts,
                    wanted: request.count,
                    locality: request.locality,
                    terms,
                    opportunistic,
                    requested,
                });
            }
            self.take_resizes(key, &call.resizes, &call.reclasses);
            self.grant_opportunistic(key);
        }
        // Last, since an AM that releases its own container ends its attempt.
        for container in call.release {
            if let Some(container) = self.containers.find(&container) {
                self.abort(container, ContainerEvent::Release, "Container released by application");
            } else if let Some(absent) = self.apps.get_mut(key).and_then(|app| app.absent.as_mut()) {
                absent.release(container);
            }
        }
        Ok(None)
    }

    /// Whether an answer now would be worth having. So is the error that tells an AM to stop.
    pub fn has_news(&self, id: AttemptId) -> bool {
        self.current(id).map_or(true, |key| {
            let news = &self.apps[key].news;
            let lengths = [news.granted.len(), news.resized.len(), news.resize_errors.len()];
            news.has_new_preemptions
                || self.apps.has_unsent_exits(key)
                || lengths != [0; 3]
                || !news.gangs.is_empty()
                || !news.rejected.is_empty()
        })
    }

    /// Answers the call that [`Cluster::ask`] took. If that has been answered, this gives the same answer again.
    pub fn answer(&mut self, policy: &mut dyn Policy, id: AttemptId) -> Result<Arc<Answer>, Error> {
        let key = self.registered(id)?;
        if self.apps[key].news.open_call.take().is_none() {
            return Ok(self.apps[key].news.last_answer.clone());
        }
        let headroom = policy.headroom(self, key).min(self.partitions.free());
        let headroom = self.within_limits(key, headroom).at_least_zero();
        self.grant_opportunistic(key);
        let gangs = self.take_complete_gangs(key);
        let news = &mut self.apps[key].news;
        news.granted.extend(gangs);
        let (granted, resized) = (std::mem::take(&mut news.granted), std::mem::take(&mut news.resized));
        let live = |cluster: &Cluster, id: &ContainerId| cluster.containers.find(id);
        let granted: Vec<_> = granted.iter().filter_map(|id| live(self, id).map(|key| self.acquire(key))).collect();
        self.apps.owe_exits(key, granted.len());
        let completed = self.apps.send_exits(key);

        let app = &self.apps[key];
        let unseen = self.nodes.updated_since(app.news.last_node_update);
        let mut answer = Answer {
            response_id: next_response_id(app.news.last_answer.response_id),
            user: app.record.facts.user.clone(),
            granted,
            completed,
            resized: resized.iter().filter_map(|id| live(self, id)).map(|key| self.grant(key)).collect(),
            resize_errors: Vec::new(),
            rejected: Vec::new(),
            amended: Vec::new(),
            headroom,
            updated_nodes: unseen.map(|node| self.node_report(node)).collect(),
            node_count: self.totals().nodes as u32 + self.recovery.away.len() as u32,
            to_be_preempted: self.containers.to_be_preempted(key).collect(),
        };

        let news = &mut self.apps[key].news;
        answer.resize_errors = std::mem::take(&mut news.resize_errors);
        answer.rejected = std::mem::take(&mut news.rejected);
        answer.amended = std::mem::take(&mut news.amended);
        news.has_new_preemptions = false;
        news.last_node_update = self.nodes.last_update();
        news.last_answer = Arc::new(answer);
        Ok(news.last_answer.clone())
    }

    /// Saying it again, after a reply was lost, is no error.
    pub fn finish(&mut self, id: AttemptId, unregistration: Unregistration) -> Result<(), Error> {
        let attempt = self.app(id.app).ok().and_then(|app| app.record.attempts.back()).filter(|last| last.id == id);
        if attempt.is_some_and(|last| matches!(last.state, AttemptState::Finishing | AttemptState::Finished)) {
            return Ok(());
        }
        let key = self.registered(id)?;
        let Unregistration { status, diagnostics, tracking_url } = unregistration;
        text::bounded("the tracking URL", &tracking_url, MAX_URL_BYTES)?;
        let diagnostics = text::tail(diagnostics, self.settings.max_diagnostics_bytes);
        let now = self.wall_time();
        let app = &mut self.apps[key];
        app.attempt_mut().diagnostics.clone_from(&diagnostics);
        app.attempt_mut().endpoint.tracking_url = tracking_url;
        let record = &mut app.record;
        (record.final_status, record.diagnostics) = (status, diagnostics);
        (record.progress, record.finished) = (1.0, Some(now));
        if record.facts.unmanaged {
            self.end_attempt(key, AttemptEvent::UnregisterUnmanaged, String::new());
        } else {
            self.attempt_event(key, AttemptEvent::UnregisterManaged);
            self.app_event(key, AppEvent::AttemptUnregistered);
            self.cancel_asks(key);
            // It now has one expiry interval in which to exit.
            self.heard_from_master(key);
        }
        Ok(())
    }

    /// The application, if this is its live attempt.
    pub(crate) fn current(&self, id: AttemptId) -> Result<AppKey, Error> {
        self.apps.find(&id.app).filter(|&key| self.apps[key].attempt().id == id).ok_or_else(|| {
            let attempt = self.app(id.app).ok().and_then(|app| app.record.attempts.iter().find(|past| past.id == id));
            Error::AttemptGone(match attempt {
                Some(past) if past.diagnostics.is_empty() => format!("{id} is {}", past.state),
                Some(past) => format!("{id} is {}: {}", past.state, past.diagnostics),
                None => format!("the manager knows no attempt {id}"),
            })
        })
    }

    pub(crate) fn registered(&self, id: AttemptId) -> Result<AppKey, Error> {
        let key = self.current(id)?;
        match self.apps[key].attempt().state {
            _ if self.apps[key].absent.as_ref().is_some_and(|absent| absent.must_register) => {
                Err(Error::NotRegistered(format!("the manager has restarted, so the AM of {id} must register again")))
            }
            AttemptState::Running | AttemptState::Finishing => Ok(key),
            _ => Err(Error::NotRegistered(format!("the AM of {id} has not registered"))),
        }
    }

    /// A container that has ended may be released, since its AM may not have heard yet.
    fn check_release(&self, key: AppKey, id: ContainerId) -> Result<(), Error> {
        let record = &self.apps[key].record;
        if id.attempt.app != record.id {
            return Err(Error::InvalidContainer(format!("{id} does not belong to {}", record.id)));
        }
        let granted = match self.containers.find(&id) {
            Some(container) => self.containers[container].state != ContainerState::Allocated,
            None => match record.attempts.iter().rfind(|attempt| attempt.id == id.attempt) {
                Some(attempt) => (1..=attempt.containers).contains(&id.number),
                None => (1..record.attempts[0].id.number).contains(&id.attempt.number),
            },
        };
        if granted { Ok(()) } else { Err(Error::NotFound(format!("{id} has not been granted"))) }
    }
}
