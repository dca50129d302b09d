//! The `Tracker` service.

use std::sync::Arc;

use heddle_core::{Grant, NodeId, Orders, Verdict};
use heddle_manager_core::{Heard, RenewedTokens};
use heddle_proto::v1::orders::Action;
use heddle_proto::v1::tracker_server::Tracker;
use heddle_proto::v1::{self, Reason, agent_message, manager_message};
use heddle_security::Standing;
use heddle_site::DAEMON_USERS_KEY;
use heddle_token::Key;
use heddle_transport::Peer;
use tokio::sync::{Notify, mpsc};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};

use super::{Grpc, Reply};
use crate::agents::{AgentLink, Health};
use crate::history::NodeNews;
use crate::{Heartbeat, Mint, wire};

type Outgoing = mpsc::Sender<Result<v1::ManagerMessage, Status>>;

fn key_message(key: &Key) -> v1::orders::Key {
    v1::orders::Key { id: key.id, secret: key.secret.clone() }
}

fn renewed_message(RenewedTokens { digest, by_app }: RenewedTokens) -> v1::Renewed {
    v1::Renewed { digest, credentials: by_app.iter().map(|(app, file)| (app.to_string(), file.to_vec())).collect() }
}

fn texts(ids: &[impl ToString]) -> Vec<String> {
    ids.iter().map(ToString::to_string).collect()
}

fn plugin_wish(message: Option<&agent_message::Message>) -> Option<v1::PluginWish> {
    match message? {
        agent_message::Message::Registration(registration) => registration.report.as_ref()?.plugin_wish.clone(),
        agent_message::Message::Heartbeat(heartbeat) => heartbeat.report.as_ref()?.plugin_wish.clone(),
        agent_message::Message::Departure(_) => None,
    }
}

impl Grpc {
    async fn register_agent(
        &self,
        id: &NodeId,
        mut message: v1::Registration,
        waker: &Arc<Notify>,
    ) -> crate::Result<v1::Orders> {
        let news = self.take_news(id, message.report.get_or_insert_default(), Vec::new())?;
        let recorded = self.0.0.history.recorded(&news);
        let health = Health::of(message.report.get_or_insert_default());
        let (registration, plugins) = wire::registration(message)?;
        let link = AgentLink { waker: Arc::downgrade(waker), plugins, health };
        let heard = self.0.register_with(registration, news, Some(link)).await?;
        let orders = self.orders(heard, |mint| mint.first_keys().map(Some));
        let shared = !self.0.security().is_roots_alone();
        Ok(v1::Orders { recorded, shared, manager_version: env!("CARGO_PKG_VERSION").into(), ..orders })
    }

    async fn heartbeat(&self, id: &NodeId, message: v1::Heartbeat, waker: &Arc<Notify>) -> crate::Result<v1::Orders> {
        let v1::Heartbeat { response_id, mut report, container_key_id, node_key_id, renewed_digest, events } = message;
        let news = self.take_news(id, report.get_or_insert_default(), events)?;
        let recorded = self.0.0.history.recorded(&news);
        let health = Health::of(report.get_or_insert_default());
        let (report, plugins) = wire::report(report)?;
        let link = AgentLink { waker: Arc::downgrade(waker), plugins, health };
        let heard = self.0.heartbeat_with(Heartbeat { response_id, report, renewed_digest }, news, Some(link)).await?;
        Ok(v1::Orders { recorded, ..self.orders(heard, |mint| mint.newer_keys(container_key_id, node_key_id)) })
    }

    /// Passes on how the node's uploads, trials and shadows stand, and takes out what is for the history.
    fn take_news(
        &self,
        id: &NodeId,
        report: &mut v1::NodeReport,
        events: Vec<v1::Published>,
    ) -> crate::Result<NodeNews> {
        for upload in &report.log_uploads {
            if let Ok(app) = upload.application_id.parse() {
                self.0.hear_log_upload(id, app, upload.state(), &upload.message);
            }
        }
        self.0.0.trials.hear(id, report);
        self.0.0.launch_shadows.hear(id, std::mem::take(&mut report.launch_shadows));
        NodeNews::of_report(id, report, events)
    }

    /// `keys` picks the container key and the node key to send. A node that is turned away gets none.
    fn orders(&self, heard: Heard, keys: impl FnOnce(&Mint) -> [Option<&Key>; 2]) -> v1::Orders {
        let (Heard { verdict, resized, renewed }, types) = (heard, self.0.types());
        let refusal = |action: Action, message| v1::Orders { action: action.into(), message, ..Default::default() };
        let Orders { response_id, remarks, size, launch, kill, forget, signal, resize, finished_apps } = match verdict {
            Verdict::Normal(orders) => *orders,
            Verdict::Resync(reason) => return refusal(Action::Resync, reason),
            Verdict::Shutdown(reason) => return refusal(Action::Shutdown, reason),
        };
        let mint = self.0.mint();
        let [container_key, node_key] = keys(&mint).map(|key| key.map(key_message));
        let launch = launch.iter().map(|order| v1::orders::MasterLaunch {
            container_id: order.grant.id.to_string(),
            container_token: Some(mint.container(types, &order.user, &order.grant)),
            master_token: Some(mint.master(order.grant.id.attempt)),
            node_token: Some(mint.node(order.grant.id.attempt, &order.user, &order.grant)),
            launch: Some(wire::master_launch(order)),
        });
        let signal = signal.into_iter().map(|(id, signal)| v1::orders::SignalOrder {
            container_id: id.to_string(),
            signal: wire::signal_message(signal).into(),
        });
        let resize = resize.into_iter().map(|(id, size, version)| v1::orders::ResizeOrder {
            opportunistic: resized.iter().any(|(grant, _)| grant.id == id && grant.opportunistic),
            grew: resized.iter().any(|(grant, _)| grant.id == id && grant.grew),
            container_id: id.to_string(),
            size: Some(wire::resources(types, &size)),
            version,
            token: resized
                .iter()
                .find(|(grant, _)| grant.id == id)
                .map(|(grant, user)| mint.container(types, user, &Grant { size, version, ..grant.clone() })),
        });
        v1::Orders {
            action: Action::Normal.into(),
            message: remarks.join("; "),
            response_id,
            next_heartbeat_ms: self.0.settings().heartbeat_ms,
            manager_id: mint.run.started,
            store_id: mint.run.store_id,
            epoch: mint.run.epoch,
            container_key,
            node_key,
            launch: launch.collect(),
            kill: texts(&kill),
            forget: texts(&forget),
            signal: signal.collect(),
            resize: resize.collect(),
            finished_application_ids: texts(&finished_apps),
            size: Some(wire::resources(types, &size)),
            queuing_limit: self.0.settings().queuing_limit,
            renewed: renewed.map(renewed_message),
            ..Default::default()
        }
    }

    /// A node is given the keys behind every token for nodes, so only a daemon of the cluster can be one.
    fn check_node(&self, peer: Option<&Peer>, id: &NodeId) -> Result<(), Status> {
        let certificate = peer.and_then(|peer| peer.certificate.as_ref());
        let is_daemon = peer.is_some_and(|peer| peer.standing.may_be_daemon());
        if is_daemon || certificate.is_some_and(|certificate| certificate.names_host(&id.host)) {
            return Ok(());
        }
        if let Some(Standing::Listed(user)) = peer.map(|peer| &peer.standing) {
            return Err(Reason::AccessDenied.status(format!("user {user} is not in {DAEMON_USERS_KEY}")));
        }
        Err(Reason::AccessDenied.status(format!("the node {id} has shown no certificate for the host {}", id.host)))
    }

    /// Serves one agent's stream until either side ends it.
    async fn converse(&self, request: Request<Streaming<v1::AgentMessage>>, outgoing: &Outgoing) -> Result<(), Status> {
        let (peer, mut incoming) = (request.extensions().get::<Peer>().cloned(), request.into_inner());
        let (waker, mut speaker) = (Arc::new(Notify::new()), None);
        loop {
            let message = tokio::select! {
                received = incoming.message() => {
                    let Some(v1::AgentMessage { node_id, message }) = received? else { return Ok(()) };
                    let id: NodeId = wire::parse(&node_id)?;
                    if speaker.is_none() {
                        self.check_node(peer.as_ref(), &id)?;
                    }
                    if *speaker.get_or_insert_with(|| id.clone()) != id {
                        return Err(Reason::Invalid.status("a stream speaks for one node"));
                    }
                    let wish = plugin_wish(message.as_ref());
                    let mut orders = match message {
                        Some(agent_message::Message::Registration(m)) => self.register_agent(&id, m, &waker).await?,
                        Some(agent_message::Message::Heartbeat(m)) => self.heartbeat(&id, m, &waker).await?,
                        Some(agent_message::Message::Departure(_)) => return Ok(self.0.unregister_node(id).await?),
                        None => return Err(Reason::Invalid.status("the message is of no kind that the manager knows")),
                    };
                    if let Some(node) = speaker.as_ref().filter(|_| orders.action() == Action::Normal) {
                        orders.plugin_delivery = self.0.deliver(node, wish).await;
                    }
                    manager_message::Message::Orders(orders)
                }
                () = waker.notified() => manager_message::Message::Wake(v1::Wake {}),
            };
            if outgoing.send(Ok(v1::ManagerMessage { message: Some(message) })).await.is_err() {
                return Ok(());
            }
        }
    }
}

#[tonic::async_trait]
impl Tracker for Grpc {
    type JoinStream = ReceiverStream<Result<v1::ManagerMessage, Status>>;

    async fn join(&self, request: Request<Streaming<v1::AgentMessage>>) -> Reply<Self::JoinStream> {
        let (service, (outgoing, queue)) = (Grpc(self.0.clone()), mpsc::channel(1));
        tokio::spawn(async move {
            if let Err(status) = service.converse(request, &outgoing).await {
                let _ = outgoing.send(Err(status)).await;
            }
        });
        Ok(Response::new(ReceiverStream::new(queue)))
    }
}
