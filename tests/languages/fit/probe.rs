use std::collections::BTreeMap;

use heddle_plugin_sdk::scheduler::{Event, Plan, Request, Round, Scheduler, Slot, View};
use heddle_plugin_sdk::site::{self, Data};
use heddle_plugin_sdk::{Invalid, Plugin, Settings, Time, metrics};

pub struct Probe {
    data: Data<u64>,
    /// The end of each.
    reservations: BTreeMap<String, Time>,
}

impl Plugin for Probe {
    const SUMMARY: &str =
        "Reports what its view shows, proposes every ask on every node, and fails if the host disagrees";

    fn configure(settings: &mut Settings) -> Result<Self, Invalid> {
        settings.need("preempt");
        Ok(Probe { data: Data::new("probe", |text| text.parse().unwrap()), reservations: BTreeMap::new() })
    }
}

fn report(name: &str, terms: impl IntoIterator<Item = u64>) {
    metrics::set(name, terms.into_iter().sum::<u64>() as f64);
}

impl Probe {
    fn report_view(&mut self, view: &View) {
        let (nodes, containers) = (|| view.nodes().values(), || view.containers().values());
        let (apps, asks) = (|| view.apps().values(), || view.asks().values());
        report("load_mb", nodes().map(|node| node.load.memory_mb));
        report("holds", nodes().filter_map(|node| Some(node.hold?.since)));
        report("notices", containers().filter_map(|it| it.noticed));
        report("allocated", containers().map(|it| it.allocated + it.sequence));
        report("expected_run_ms", containers().map(|it| it.expected_run_ms + it.priority as u64));
        report("tags", containers().filter_map(|it| Some(it.tags.as_ref()?.len() as u64)));
        let gangs = asks().filter_map(|ask| ask.gang).filter(|gang| gang.gathered > 0);
        report("gangs", gangs.map(|gang| gang.since + u64::from(gang.gathered)));
        report("used_mb", apps().map(|app| app.used.memory_mb() as u64));
        report("pending_mb", apps().map(|app| app.pending.memory_mb() as u64));
        report("active", apps().map(|app| app.active.into()));
        report("reservations", self.reservations.values().copied());
        let best_scores = asks().filter_map(|ask| nodes().filter_map(|node| view.score(ask.id, node.id)).max());
        report("best_scores", best_scores.map(|score| score as u64));
        report("data", self.data.get().copied());
        report("local_time", [site::next_local(view.now(), 18, 0), site::to_local(view.now()).hour.into()]);
    }
}

impl Scheduler for Probe {
    fn changed(&mut self, _: &View, event: &Event) {
        match event {
            Event::AskAdded(_) => metrics::add("asks_heard", 1.0),
            Event::ReservationSet(it) => _ = self.reservations.insert(it.id.clone(), it.slots[0].end),
            Event::ReservationRemoved(id) => _ = self.reservations.remove(id),
            _ => {}
        }
    }

    fn plans(&mut self, _: &View) -> Vec<Plan> {
        vec![Plan { queue: "root.default".into(), submit_acl: "*".into(), list_acl: "*".into(), admin_acl: "*".into() }]
    }

    fn fit(&mut self, _: &View, request: &Request) -> Result<Vec<Slot>, String> {
        Ok(vec![Slot { start: request.arrival, end: request.deadline, size: request.stages[0].size.clone() }])
    }

    fn schedule(&mut self, round: &mut Round<'_>) -> Option<Time> {
        let containers: Vec<_> = round.view().containers().values().map(|it| it.id).collect();
        let ranks = round.rank_victims(containers.iter().copied()).unwrap();
        let mut victims: Vec<_> = ranks.into_iter().zip(containers).collect();
        victims.sort();
        report("first_victim_mb", victims.first().map(|&(_, it)| round.view()[it].size.memory_mb() as u64));
        self.report_view(round.view());

        for &(_, victim) in victims.iter().take(2) {
            match round.view()[victim].noticed {
                Some(_) => round.withdraw_notice(victim).unwrap(),
                None => _ = round.notice(victim).unwrap(),
            }
        }
        let asks: Vec<_> = round.view().asks().values().map(|ask| ask.id).collect();
        let nodes: Vec<_> = round.view().nodes().values().map(|node| node.id).collect();
        for ask in asks {
            round.activate(round.view()[ask].app).unwrap();
            for &node in &nodes {
                let fits = round.view().fits(ask, node);
                let verdict = round.allocate(ask, node);
                assert_eq!(fits, verdict.is_ok(), "{verdict:?}: {:?} on {:?}", round.view()[ask], round.view()[node]);
                if round.is_spent() {
                    assert!(!round.view().fits(ask, node), "the SDK goes by an outdated verdict");
                    return Some(round.now());
                }
                if !fits && round.hold(ask, node).is_err() && round.view().allows(ask, node) {
                    round.release_hold(node).unwrap();
                }
            }
        }
        None
    }
}

heddle_plugin_sdk::export!(scheduler Probe);
