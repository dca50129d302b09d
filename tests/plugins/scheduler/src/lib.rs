//! A scheduler with no limits: each ask goes to the first node that has room.

use std::hint::black_box;

use fault::{Fault, text};
use heddle_plugin_sdk::scheduler::{AppId, AskId, Event, NodeId, Placer, Resources, Round, Scheduler, View};
use heddle_plugin_sdk::{Invalid, Plugin, Settings, Time};

/// About a millisecond's worth, by the clock and by the instructions that `heddle plugin test` counts.
const STEPS_PER_MS: u64 = 300_000;

pub struct FirstFit {
    fault: Fault,
    placer: Placer,
    slow_ms: u64,
    starved_user: Option<String>,
    first_user: Option<String>,
    has_placed: bool,
}

impl Plugin for FirstFit {
    const SUMMARY: &str = "Fills nodes in turn";

    fn configure(settings: &mut Settings) -> Result<Self, Invalid> {
        Ok(FirstFit {
            fault: Fault::read(settings),
            placer: Placer::default(),
            slow_ms: settings.parse("slow-ms")?.unwrap_or(200),
            starved_user: text(settings, "starve-user"),
            first_user: None,
            has_placed: false,
        })
    }
}

impl FirstFit {
    /// Without `starve-user`, it starves all users but the first that it has seen.
    fn starves(&self, user: &String) -> bool {
        self.starved_user.as_ref().map_or(self.first_user.as_ref() != Some(user), |starved| starved == user)
    }
}

fn nodes(view: &View) -> Vec<NodeId> {
    view.nodes().values().map(|node| node.id).collect()
}

/// Gives the ask one container, with no care for gangs.
fn deal(round: &mut Round<'_>, ask: AskId) -> bool {
    let node = nodes(round.view()).into_iter().find(|&node| round.view().fits(ask, node));
    node.is_some_and(|node| round.allocate(ask, node).is_ok())
}

impl Scheduler for FirstFit {
    fn changed(&mut self, view: &View, event: &Event) {
        self.placer.hear(view, event);
        if let Event::AppAdded(app) = *event {
            self.fault.see(&view[app].tags);
            self.first_user.get_or_insert_with(|| view[app].user.clone());
        }
    }

    fn schedule(&mut self, round: &mut Round<'_>) -> Option<Time> {
        let asks: Vec<_> = round.view().asks().values().map(|ask| ask.id).collect();
        match self.fault.0.as_str() {
            "split" => {
                while asks.iter().filter(|&&ask| deal(round, ask)).count() > 0 {}
                return None;
            }
            "once" => {
                self.has_placed = self.has_placed || asks.iter().any(|&ask| deal(round, ask));
                return None;
            }
            "idle" => return None,
            "slow" => {
                _ = (0..self.slow_ms * STEPS_PER_MS).fold(1, |value, step| black_box((value | 1) * 3 % 1009 + step))
            }
            _ => {}
        }
        self.placer.begin(round);
        for ask in asks {
            self.fault.strike();
            match self.fault.0.as_str() {
                // Proposes all that is wanted on every node, whatever the host says.
                "overcommit" => {
                    for node in nodes(round.view()) {
                        (0..round.view()[ask].count).for_each(|_| _ = round.allocate(ask, node));
                    }
                }
                "invent" => {
                    while !round.view().nodes().is_empty() {
                        let _ = round.allocate(AskId(ask.0 + 1000), NodeId(u32::MAX));
                    }
                }
                // Will not take no for an answer.
                "insist" => {
                    for node in nodes(round.view()) {
                        while round.view()[ask].count > 0 {
                            let _ = round.allocate(ask, node);
                        }
                    }
                }
                "starve" if self.starves(&round.view()[round.view()[ask].app].user) => {}
                _ => _ = self.placer.fill(round, ask),
            }
        }
        self.placer.next_turn(round)
    }

    fn headroom(&mut self, view: &View, _: AppId) -> Resources {
        self.fault.huge().iter().for_each(heddle_plugin_sdk::log::debug);
        view.nodes().values().map(|node| node.free()).sum()
    }
}

heddle_plugin_sdk::export!(scheduler FirstFit);
