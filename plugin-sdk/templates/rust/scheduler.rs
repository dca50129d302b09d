use heddle_plugin_sdk::scheduler::{Event, Placer, Round, Scheduler, View};
use heddle_plugin_sdk::{Invalid, Plugin, Settings, Time};

/// The `Placer` finds nodes, and keeps gangs from waiting for each other. All that is left is to say whose turn it is.
pub struct Policy {
    placer: Placer,
}

impl Plugin for Policy {
    const SUMMARY: &str = "Serves the oldest application first, on the first node with room";

    fn configure(_: &mut Settings) -> Result<Self, Invalid> {
        Ok(Policy { placer: Placer::default() })
    }
}

impl Scheduler for Policy {
    fn changed(&mut self, view: &View, event: &Event) {
        self.placer.hear(view, event);
    }

    fn schedule(&mut self, round: &mut Round<'_>) -> Option<Time> {
        self.placer.begin(round);
        let view = round.view();
        let mut asks: Vec<_> = view.asks().values().map(|ask| (view[ask.app].sequence, ask.priority, ask.id)).collect();
        asks.sort();
        for (.., ask) in asks {
            self.placer.fill(round, ask);
        }
        self.placer.next_turn(round)
    }
}

heddle_plugin_sdk::export!(scheduler Policy);

#[test]
fn a_node_is_filled_and_no_more() {
    use heddle_plugin_sdk::scheduler::{Resources, testing::Bench};

    let mut bench = Bench::<Policy>::new(Settings::default()).unwrap();
    bench.add_node(Resources::new(4096, 4));
    let app = bench.submit("alice", "").unwrap();
    bench.ask(app, 5, Resources::new(1024, 1));
    bench.schedule(0);
    assert_eq!(bench.view()[app].containers.len(), 4);
}
