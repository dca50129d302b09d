//! The loop's side of shadow runs: copies of what the plugins in force were told, and of what they answered.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender, TrySendError};
use std::sync::{Arc, Mutex};

use heddle_core::hooks::{Victim, VictimCause};
use heddle_core::{AppKey, Candidate, Change, Cluster, Device, QueueTree, Time};

use crate::Kind;
use crate::hooks::admission::{Answer, Review};
use crate::hooks::lock;

/// How far a shadow may fall behind. The loop never waits for one.
const MAX_WAITING_INPUTS: usize = 16_384;

pub(crate) enum Input {
    Changes(Time, Vec<Change>),
    /// With the changes that the live scheduler's proposals made.
    Turn(Time, Vec<Change>),
    /// For a `fit` plugin, before a turn: the devices that each of the turn's containers could have been given.
    Devices(Vec<Vec<Arc<Device>>>),
    /// With the queue that the live scheduler chose, or its refusal.
    Admit(Candidate, Option<AppKey>, Result<String, String>),
    Place(Candidate, Arc<QueueTree>, Result<Option<String>, String>),
    Victims {
        now: Time,
        cause: VictimCause,
        victims: Vec<Victim>,
        ranks: Vec<u32>,
    },
    /// `by` names the plugin that gave the answer, and is `None` at the end of the chain.
    Review {
        by: Option<String>,
        review: Box<Review>,
        live: Answer,
    },
}

/// Give it to [`Policies::feed`](crate::Policies::feed).
pub struct Feed {
    sender: SyncSender<Input>,
    status: Arc<Status>,
    /// That of the candidate.
    pub(crate) kind: Kind,
}

/// Shared by a feed and its shadow.
#[derive(Default)]
pub(super) struct Status {
    pub has_overflowed: AtomicBool,
}

impl Feed {
    pub(super) fn new(kind: Kind) -> (Feed, Receiver<Input>, Arc<Status>) {
        let ((sender, inputs), status) = (mpsc::sync_channel(MAX_WAITING_INPUTS), Arc::<Status>::default());
        (Feed { sender, status: status.clone(), kind }, inputs, status)
    }

    /// Whether it takes the inputs of this kind of plugin. Orders and `fit` plugins go by the scheduler's.
    pub(super) fn takes(&self, kind: Kind) -> bool {
        self.kind == kind || (kind == Kind::Scheduler && matches!(self.kind, Kind::Order | Kind::Fit))
    }

    /// Says whether the shadow still follows.
    pub(crate) fn send(&self, input: Input) -> bool {
        let sent = self.sender.try_send(input);
        self.status.has_overflowed.store(matches!(sent, Err(TrySendError::Full(_))), Ordering::Relaxed);
        sent.is_ok()
    }

    fn has_shadow(&self) -> bool {
        Arc::strong_count(&self.status) > 1
    }
}

#[derive(Default)]
pub(crate) struct Feeds(pub Vec<Feed>);

impl Feeds {
    /// Costs nothing while there is no shadow.
    pub fn send(&mut self, kind: Kind, input: impl Fn() -> Input) {
        self.0.retain(|feed| !feed.takes(kind) || feed.send(input()));
    }

    /// Call it before the turn has ended.
    pub fn send_turn(&mut self, cluster: &Cluster, proposed: &[Change]) {
        let on_offer = |change: &Change| match *change {
            Change::ContainerAdded(container, _) => Some(cluster.devices_on_offer(container)),
            _ => None,
        };
        self.send(Kind::Fit, || Input::Devices(proposed.iter().filter_map(on_offer).collect()));
        self.send(Kind::Scheduler, || Input::Turn(cluster.now(), proposed.to_vec()));
    }
}

/// The feeds that the hooks send to, which the cluster calls by itself. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct Taps(Arc<Mutex<Feeds>>);

impl Taps {
    pub fn add(&self, feed: Feed) {
        lock(&self.0).0.push(feed);
    }

    pub fn send(&self, kind: Kind, input: impl Fn() -> Input) {
        lock(&self.0).send(kind, input);
    }

    pub fn has(&self, kind: Kind) -> bool {
        lock(&self.0).0.iter().any(|feed| feed.kind == kind)
    }

    /// Drops the feeds of shadows that have ended.
    pub fn is_empty(&self) -> bool {
        let feeds = &mut lock(&self.0).0;
        feeds.retain(Feed::has_shadow);
        feeds.is_empty()
    }
}
