//! An agent, whose containers are only records.

use std::collections::{BTreeMap, BTreeSet};

use heddle_core::exit::{self, Exit};
use heddle_core::{Amounts, AppId, ContainerId, Grant, NodeId, Orders, Registration, Report, Survivor, Time, Verdict};

use crate::network::{Call, Line, Network, Party, Reply};
use crate::witness::Witness;
use crate::{Checked, Flaw};

pub const MEMORY_MB: i64 = 4096;

pub struct Agent {
    pub id: NodeId,
    pub containers: BTreeMap<ContainerId, Container>,
    /// It does nothing until then.
    pub down_until: Time,
    /// These two are on its disk, and outlive a reboot.
    spent: BTreeSet<ContainerId>,
    apps: BTreeSet<AppId>,
    /// The last response id, and the manager's epoch.
    registered: Option<(u32, u64)>,
    line: Line,
}

pub struct Container {
    pub grant: Grant,
    pub exit: Option<i32>,
    /// `None` if it runs until it is killed.
    ends: Option<Time>,
    is_reported: bool,
    is_forgotten: bool,
}

impl Agent {
    pub fn new(index: usize) -> Agent {
        let (containers, spent, apps, line) = Default::default();
        let id = format!("n{index}:1").parse().unwrap();
        Agent { id, containers, down_until: 0, spent, apps, registered: None, line }
    }

    /// With `reboot`, its containers go too.
    pub fn crash(&mut self, until: Time, reboot: bool) {
        (self.down_until, self.registered, self.line) = (until, None, Line::default());
        if reboot {
            self.containers.clear();
        }
    }

    pub fn running(&self) -> impl Iterator<Item = &Grant> {
        self.containers.values().filter(|container| container.exit.is_none()).map(|container| &container.grant)
    }

    pub fn end(&mut self, id: ContainerId, status: i32) {
        self.containers.get_mut(&id).into_iter().for_each(|container| _ = container.exit.get_or_insert(status));
    }

    /// Whether it takes the container on. `epoch` is that of the manager that signed its token.
    pub fn start(&mut self, grant: &Grant, epoch: u64, ends: Option<Time>, witness: &mut Witness) -> Checked<bool> {
        if self.registered.is_none_or(|(_, own)| own != epoch) || !self.spent.insert(grant.id) {
            return Ok(false);
        }
        self.apps.insert(grant.id.attempt.app);
        let container = Container { grant: grant.clone(), exit: None, ends, is_reported: false, is_forgotten: false };
        self.containers.insert(grant.id, container);
        witness.launched(grant).map(|()| true)
    }

    pub fn step(&mut self, index: usize, network: &mut Network) {
        let due = self.containers.values_mut().filter(|it| it.ends.is_some_and(|ends| ends <= network.now));
        due.for_each(|container| _ = container.exit.get_or_insert(0));
        if network.now >= self.down_until {
            let mut line = std::mem::take(&mut self.line);
            line.tend(network, Party::Agent(index), || Some(self.compose()));
            self.line = line;
        }
    }

    fn compose(&self) -> Call {
        let due = self.containers.iter().filter(|(_, it)| self.registered.is_none() || !it.is_reported);
        let containers = due.map(|(&id, it)| (id, it.exit.map(|status| Exit::new(status, "")))).collect();
        let report = Report { containers, ..Report::default() };
        if let Some((response_id, _)) = self.registered {
            return Call::Heartbeat(self.id.clone(), response_id, report);
        }
        let survivors = self.containers.values().map(|Container { grant, .. }| Survivor {
            opportunistic: false,
            id: grant.id,
            size: Amounts::new(grant.size.memory_mb(), grant.size.vcores()),
            priority: grant.priority,
            request_id: grant.request_id,
            version: grant.version,
            allocated: grant.allocated,
            partition: String::new(),
        });
        let registration = Registration {
            version: env!("CARGO_PKG_VERSION").into(),
            size: Amounts::new(MEMORY_MB, 4),
            apps: self.apps.iter().copied().collect(),
            survivors: survivors.collect(),
            report,
            ..Registration::default()
        };
        Call::RegisterNode(self.id.clone(), registration.into())
    }

    pub fn receive(&mut self, number: u64, reply: Reply, flaw: Option<Flaw>, witness: &mut Witness) -> Checked {
        let report = match self.line.answered(number, &reply) {
            Some(Call::RegisterNode(_, registration)) => registration.report,
            Some(Call::Heartbeat(_, _, report)) => report,
            _ => return Ok(()),
        };
        let (orders, epoch) = match reply {
            Reply::Verdict(Verdict::Normal(orders), epoch) => (orders, epoch),
            Reply::Verdict(Verdict::Resync(_), _) => {
                self.registered = None;
                return Ok(());
            }
            other => return Err(format!("{} was told {other:?}", self.id)),
        };
        let Orders { response_id, launch, kill, forget, finished_apps, .. } = *orders;
        self.registered = Some((response_id, epoch));
        for (id, container) in &mut self.containers {
            container.is_reported |= report.containers.iter().any(|(told, exit)| told == id && exit.is_some());
            let is_over = finished_apps.contains(&id.attempt.app);
            container.is_forgotten |= is_over || forget.contains(id);
            if (is_over || kill.contains(id)) && flaw != Some(Flaw::DropsKillOrders) {
                container.exit.get_or_insert(exit::KILLED_BY_RESOURCEMANAGER);
            }
        }
        self.spent.extend(kill);
        self.apps.retain(|app| !finished_apps.contains(app));
        self.containers.retain(|_, container| !(container.is_reported && container.is_forgotten));
        launch.iter().try_for_each(|order| self.start(&order.grant, epoch, None, witness).map(drop))
    }
}
