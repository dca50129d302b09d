//! Owns the manager's state, and the order of work in one step.

use heddle_core::hooks::ReviewNote;
use heddle_core::{AppId, Cluster, NodeId, Past, Time, Writes};
use heddle_runtime::Policies;

use crate::allocate_calls::AllocateCalls;
use crate::reply::{DONE, DONE_ONCE_STORED, Taken};
use crate::storing::{HeldReplies, HeldReply};
use crate::{Bug, Bugs, Command, Error, NoBugs, Outcome, Role, Started, Status, apps, heartbeats};

/// A driver with a real clock takes a step at least this often, so a gap of twice as long means that it was held up.
pub const MAX_STEP_GAP_MS: u64 = 500;

/// A reading of the two clocks that [`Cluster`] goes by.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    pub steady: Time,
    pub wall: Time,
}

/// What the driver must do after a step.
pub struct Ready<T> {
    /// Each with the ticket of its command. They may be sent at once: those that wait for the store are not among them.
    pub replies: Vec<(T, Outcome)>,
    /// To be stored in order, and then confirmed with [`Command::Stored`] or [`Command::StoreFailed`].
    pub writes: Option<Writes>,
    /// What has started and ended, if a history is kept.
    pub history: Past,
    /// What `admission` plugins have changed or refused, for the audit log.
    pub reviews: Vec<ReviewNote>,
    /// They have orders, and should heartbeat now. A node may be named more than once.
    pub wake_nodes: Vec<NodeId>,
    /// Their AMs have got news. Those that had a call open are answered among the `replies`.
    pub wake_masters: Vec<AppId>,
    /// The scheduler is down, and [`PluginCommand::BeginRecovery`](crate::PluginCommand::BeginRecovery) is due.
    pub needs_recovery: bool,
    /// When to take the next step, if no command comes before then.
    pub next_deadline: Option<Time>,
}

/// `T` is a ticket, by which the driver knows where a reply goes. Each ticket comes back exactly once.
pub struct Manager<T, B = NoBugs> {
    /// A driver may read these two. Only tests and benchmarks change them other than by a command.
    pub cluster: Cluster,
    pub policies: Policies,
    role: Role,
    held: HeldReplies<T>,
    allocate_calls: AllocateCalls<T>,
    /// To earlier commands, for the next [`Ready`].
    replies: Vec<(T, Outcome)>,
    /// Why the last refresh was refused, if it was.
    refresh_error: String,
    /// Nothing expires before this.
    grace_until: Time,
    /// Whether a long gap between steps means that the process was held up.
    has_real_clock: bool,
    bugs: B,
}

impl<T> Manager<T> {
    pub fn new(started: Started, role: Role) -> Self {
        Manager::with_bugs(started, role, NoBugs)
    }
}

impl<T, B: Bugs> Manager<T, B> {
    pub fn with_bugs(started: Started, role: Role, bugs: B) -> Self {
        Manager {
            cluster: started.cluster,
            policies: started.policies,
            role,
            held: HeldReplies::new(),
            allocate_calls: AllocateCalls::new(),
            replies: Vec::new(),
            refresh_error: String::new(),
            grace_until: 0,
            has_real_clock: true,
            bugs,
        }
    }

    /// For a driver whose time jumps to the next event. Whatever is due after a jump then expires at once.
    pub fn on_virtual_clock(self) -> Self {
        Manager { has_real_clock: false, ..self }
    }

    pub fn role(&self) -> &Role {
        &self.role
    }

    /// False while a submission would have to wait for the scheduler to be rebuilt.
    pub fn can_admit(&mut self) -> bool {
        !self.role.is_active() || self.policies.is_scheduler_up(&mut self.cluster)
    }

    /// The time of the last step.
    pub fn now(&self) -> Now {
        Now { steady: self.cluster.now(), wall: self.cluster.wall_time() }
    }

    /// A step is this, then [`Manager::take`] for each command, and then [`Manager::end_step`]. It comes in parts so that
    /// a driver can send replies while the step goes on.
    pub fn begin_step(&mut self, now: Now) {
        self.check_lease(now.steady);
        // If the whole process was paused, live nodes' heartbeats are still in their sockets. A grace follows no other
        // directly, so that things still expire on a manager that is always late.
        let last = self.cluster.now();
        if self.has_real_clock && now.steady.saturating_sub(last) > 2 * MAX_STEP_GAP_MS && self.grace_until < last {
            self.grace_until = now.steady + 2 * MAX_STEP_GAP_MS.max(self.cluster.settings().heartbeat_ms.into());
        }
        self.cluster.set_time(now.steady);
        self.cluster.set_wall_time(now.wall);
    }

    /// Carries out one command, and gives its reply if that is due at once. Otherwise a later [`Ready`] has it.
    pub fn take(&mut self, ticket: T, command: Command) -> Option<(T, Outcome)> {
        let (reply, needs_success) = match self.execute(command) {
            Err(error) => return Some((ticket, Err(error))),
            Ok(Taken::Now(reply)) => return Some((ticket, Ok(reply))),
            Ok(Taken::AfterTurn { attempt, wait_ms }) => {
                self.allocate_calls.open(attempt, self.cluster.now() + wait_ms, ticket);
                return None;
            }
            Ok(Taken::OnceStored(reply)) => (reply, true),
            Ok(Taken::OnceStoreHasTried(reply)) => (reply, false),
        };
        if self.bugs.has(Bug::AcknowledgesBeforeStoring) {
            return Some((ticket, Ok(reply)));
        }
        self.held.hold(self.cluster.write_mark(), HeldReply { ticket, reply, needs_success })
    }

    /// The replies to earlier commands that have become due in this step. Those not taken are in the step's [`Ready`].
    pub fn take_replies(&mut self) -> impl Iterator<Item = (T, Outcome)> {
        self.replies.drain(..)
    }

    /// Expires what is due, gives the scheduler one turn, and answers the AMs that have news.
    pub fn end_step(&mut self) -> Ready<T> {
        let mut ready = Ready {
            replies: std::mem::take(&mut self.replies),
            writes: None,
            history: Past::default(),
            reviews: self.cluster.take_reviews(),
            wake_nodes: Vec::new(),
            wake_masters: Vec::new(),
            needs_recovery: false,
            next_deadline: None,
        };
        if !self.role.is_active() {
            return ready;
        }
        let Manager { cluster, policies, .. } = self;
        if cluster.now() >= self.grace_until {
            cluster.expire();
        }
        policies.take_turn(cluster);
        ready.writes = cluster.take_writes();
        if self.bugs.has(Bug::LaunchesBeforeStoring) && self.held.failure().is_none() {
            cluster.stored(cluster.write_mark());
        }
        ready.history = cluster.take_past();
        let effects = cluster.take_effects();
        self.allocate_calls.answer_due(&effects.masters, cluster, policies, &mut ready.replies);
        ready.wake_nodes = effects.nodes;
        ready.wake_masters = effects.masters;
        ready.needs_recovery = policies.recovery_due().is_some_and(|due| due <= cluster.now());
        ready.next_deadline = self.next_deadline();
        ready
    }

    /// When a step will next have something to do, if no command comes before then.
    pub fn next_deadline(&self) -> Option<Time> {
        let Manager { cluster, policies, .. } = self;
        let times = [
            cluster.next_deadline().map(|deadline| deadline.max(self.grace_until)),
            policies.next_turn(cluster),
            policies.recovery_due().filter(|&due| due > cluster.now()),
            self.allocate_calls.next_timeout(),
        ];
        times.into_iter().flatten().min().filter(|_| self.role.is_active())
    }

    fn execute(&mut self, command: Command) -> Result<Taken, Error> {
        if !self.role.is_active() && !command.is_taken_on_standby() {
            self.role.check_active()?;
        }
        let Manager { cluster, policies, .. } = self;
        Ok(match command {
            Command::RegisterNode { node, registration } => {
                let verdict = cluster.register_node(&node, *registration);
                Taken::now(heartbeats::heard(cluster, &node, verdict, 0))
            }
            Command::Heartbeat { node, response_id, report, renewed_digest } => {
                let verdict = cluster.heartbeat(&node, response_id, report);
                Taken::now(heartbeats::heard(cluster, &node, verdict, renewed_digest))
            }
            Command::UnregisterNode(node) => {
                cluster.unregister_node(&node);
                DONE
            }

            Command::RegisterMaster { attempt, registration } => {
                Taken::now(Box::new(registration.apply(cluster, attempt)?))
            }
            Command::Allocate { attempt, call, wait_ms } => {
                self.replies.extend(self.allocate_calls.answer_earlier(attempt, cluster, policies));
                match cluster.ask(attempt, call)? {
                    Some(repeated) => Taken::now(repeated),
                    None => Taken::AfterTurn { attempt, wait_ms },
                }
            }
            Command::FinishAttempt { attempt, unregistration } => {
                cluster.finish(attempt, unregistration)?;
                DONE_ONCE_STORED
            }
            Command::Tether { attempt, number } => {
                cluster.tether(attempt, number)?;
                DONE
            }
            Command::CutTether { attempt, number } => {
                cluster.cut_tether(attempt, number);
                DONE
            }

            Command::NewAppId => Taken::now(cluster.new_app_id()),
            Command::Submit { caller, submission, tokens, with_view } => {
                let id = apps::submit(cluster, policies, &caller, *submission, tokens)?;
                match with_view {
                    true => Taken::once_stored(apps::view(cluster, policies, &caller, id)?),
                    false => Taken::once_stored(id),
                }
            }
            Command::ChangeApp { caller, change } => {
                let id = change.apply(cluster, policies, &caller)?;
                Taken::once_stored(apps::view(cluster, policies, &caller, id)?)
            }
            Command::SignalContainer { caller, container, signal } => {
                cluster.signal_container(&caller, container, signal)?;
                Taken::now(Box::new(cluster.container(container)?))
            }
            Command::NewReservationId => Taken::now(cluster.new_reservation_id()),
            Command::ChangeReservation { caller, change } => {
                Taken::once_stored(change.apply(cluster, policies, &caller)?.map(Box::new))
            }
            Command::ListReservations { caller, filter } => Taken::now(filter.list(cluster, policies, &caller)?),
            Command::ChangeNodes { caller, change } => {
                cluster.check_admin(&caller)?;
                change.apply(cluster)?;
                DONE_ONCE_STORED
            }
            Command::CheckAdmin(caller) => {
                cluster.check_admin(&caller)?;
                DONE
            }
            Command::IsAdmin(caller) => Taken::now(cluster.check_admin(&caller).is_ok()),
            Command::Query(query) => query.answer(cluster, policies, &self.refresh_error)?,

            Command::RefreshNodes { lists, drain, labels } => {
                cluster.refresh_nodes(lists, drain);
                if let Some(labels) = labels {
                    cluster.map_labels(labels);
                }
                DONE_ONCE_STORED
            }
            Command::MapLabels(labels) => {
                cluster.map_labels(labels);
                DONE
            }
            Command::SetDynamicSizes(sizes) => {
                cluster.set_dynamic_sizes(&sizes)?;
                DONE
            }
            Command::RefreshAccess(settings) => {
                cluster.refresh_access(&settings);
                DONE
            }
            Command::SetRefreshError(error) => {
                self.refresh_error = error;
                DONE
            }
            Command::Plugins(command) => command.apply(cluster, policies)?,

            Command::Notes(command) => command.apply(cluster, self.held.failure())?,
            Command::Stored(mark) => {
                cluster.stored(mark);
                self.held.stored(mark, &mut self.replies);
                DONE
            }
            Command::StoreFailed { cause } => {
                cluster.store_failed(&cause);
                self.held.failed(cause, &mut self.replies);
                DONE
            }

            Command::Status => Taken::now(Status {
                role: self.role.clone(),
                epoch: cluster.epoch(),
                is_recovering: cluster.paused_until().is_some(),
                store_failure: self.held.failure().cloned(),
            }),
            Command::Probe => Taken::now(self.role.is_active()),
            Command::TakeOver { started, lease, refresh_error } => {
                self.replace_cluster(started.cluster);
                self.policies = started.policies;
                self.role = Role::Active { lease: Some(lease) };
                self.refresh_error = refresh_error;
                DONE
            }
            Command::ExtendLease { until } => {
                if let Role::Active { lease } = &mut self.role {
                    *lease = Some(until);
                }
                DONE
            }
            Command::StandBy(role) => {
                self.stand_by(role);
                DONE
            }
            Command::WithinTerm { started, asked_at, command } => {
                self.check_lease(asked_at);
                if !self.role.is_active() || self.cluster.started() != started {
                    return Err(Error::TermOver);
                }
                self.execute(*command)?
            }
        })
    }

    /// Steps down if the lease had run out at `time`, since another manager may be active by now.
    fn check_lease(&mut self, time: Time) {
        if matches!(self.role, Role::Active { lease: Some(until) } if until <= time) {
            self.stand_by(Role::standby("it has lost touch with ZooKeeper"));
        }
    }

    /// Forgets the cluster, but for its settings, which say who the admins are.
    fn stand_by(&mut self, role: Role) {
        if let Role::Standby { why, .. } = &role
            && !matches!(&self.role, Role::Standby { why: before, .. } if before == why)
        {
            tracing::warn!("this manager is on standby: {why}");
        }
        self.role = role;
        self.replace_cluster(Cluster::new(self.cluster.settings().clone(), 0));
    }

    /// Whoever waits for a reply about the old one is told to try again.
    fn replace_cluster(&mut self, mut cluster: Cluster) {
        self.held.interrupt(&mut self.replies);
        self.allocate_calls.interrupt(&mut self.replies);
        cluster.set_time(self.cluster.now());
        self.cluster = cluster;
    }
}
