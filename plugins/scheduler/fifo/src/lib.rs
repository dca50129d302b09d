//! The `fifo` scheduler: YARN's FifoScheduler. Applications get all that they ask for, in the order of their submission.
//!
//! It is the smallest whole scheduler, and so the one to read first. The SDK keeps the `View` of the cluster. `Rooms`
//! finds a node that has room and meets the ask's terms, and `Gangs` keeps gangs from waiting for each other.

use std::collections::{BTreeMap, BTreeSet};

use heddle_plugin_sdk::scheduler::{
    Admission, AppId, AskId, Calculator, Event, Gangs, Reason, Rooms, Round, Scheduler, View, resource_types, why,
};
use heddle_plugin_sdk::{Invalid, Plugin, Queue, Settings, Submission, Time};

const QUEUE: &str = "root.default";

pub struct Fifo {
    /// By their sequence. Like all else here, it follows from events, so a new instance arrives at the same.
    line: BTreeMap<u64, AppId>,
    /// After a restart, the queues to which applications are about to come back.
    awaited: Vec<String>,
    rooms: Rooms,
    gangs: Gangs,
    has_begun: bool,
}

impl Plugin for Fifo {
    const SUMMARY: &str = "Serves applications in the order of their submission, as YARN's FifoScheduler does";

    fn configure(settings: &mut Settings) -> Result<Self, Invalid> {
        // As in YARN, only memory counts, unless there is something like a GPU to ration.
        let types = resource_types();
        let calculator = Calculator::new(&types, types.len() > 2);
        if calculator.kinds == 1 {
            settings.need("oversubscribe");
        }
        Ok(Fifo {
            line: BTreeMap::new(),
            awaited: Vec::new(),
            rooms: Rooms::new(calculator, None),
            gangs: Gangs::default(),
            has_begun: false,
        })
    }
}

impl Scheduler for Fifo {
    fn changed(&mut self, view: &View, event: &Event) {
        self.rooms.hear(view, event);
        self.gangs.hear(event);
        match event {
            Event::QueueRestored { path, .. } => self.awaited.push(path.clone()),
            Event::AppAdded(app) => {
                self.awaited.clear();
                self.line.insert(view[*app].sequence, *app);
            }
            Event::AppRemoved(app) => _ = self.line.remove(&app.sequence),
            _ => {}
        }
    }

    fn schedule(&mut self, round: &mut Round<'_>) -> Option<Time> {
        if !std::mem::replace(&mut self.has_begun, true) {
            // An earlier scheduler may have been keeping nodes, or about to preempt.
            round.drop_holds_and_notices().into_iter().for_each(|node| self.rooms.update(&round.view()[node], false));
        }
        self.gangs.review(round, self.rooms.calculator());
        for &app in self.line.values() {
            if !round.view()[app].active {
                round.activate(app).ok();
            }
            for ask in round.view()[app].asks().collect::<Vec<AskId>>() {
                if self.gangs.admit(round.view(), &self.rooms, &round.view()[ask], true).is_err() {
                    continue;
                }
                while let Some(node) = self.rooms.find(round.view(), &round.view()[ask])
                    && round.allocate(ask, node).is_ok()
                {
                    self.rooms.took(&round.view()[node], false);
                    if round.is_spent() {
                        return Some(round.now());
                    }
                }
            }
        }
        self.gangs.next_review()
    }

    fn admit(&mut self, view: &View, submission: &Submission, existing: Option<AppId>) -> Result<Admission, String> {
        let stays = existing.is_some_and(|app| view[app].queue == submission.queue);
        Ok(Admission::new(if stays { &submission.queue } else { QUEUE }, submission))
    }

    /// Applications that an earlier scheduler admitted keep the names of their queues.
    fn queues(&mut self, view: &View) -> Vec<Queue> {
        let used = view.apps().values().map(|app| &app.queue).chain(&self.awaited);
        let used: BTreeSet<_> = used.map(String::as_str).chain([QUEUE]).collect();
        let parents = used.iter().flat_map(|path| path.match_indices('.').map(|(dot, _)| &path[..dot]));
        let parents: BTreeSet<_> = parents.collect();
        used.union(&parents).map(|&path| Queue::open(path, path == QUEUE || !parents.contains(path))).collect()
    }

    fn explain(&mut self, view: &View, app: AppId) -> Option<Reason> {
        let (ask, calculator) = (why::first_ask(view, &view[app])?, self.rooms.calculator());
        match why::nodes_for(view, calculator, ask) {
            Ok(nodes) => (why::gang(view, calculator, &self.gangs, ask, ""))
                .or_else(|| why::room(view, calculator, ask, &nodes, |_| false)),
            Err(reason) => Some(reason),
        }
    }
}

heddle_plugin_sdk::export!(scheduler Fifo);
