use heddle_plugin_sdk::scheduler::{Round, Scheduler};
use heddle_plugin_sdk::{Invalid, Plugin, Settings, Time};

pub struct Policy;

impl Plugin for Policy {
    const SUMMARY: &str = "Serves the oldest application first, on the first node with room";

    fn configure(_: &mut Settings) -> Result<Self, Invalid> {
        Ok(Policy)
    }
}

impl Scheduler for Policy {
    fn schedule(&mut self, round: &mut Round<'_>) -> Option<Time> {
        let view = round.view();
        let mut asks: Vec<_> = view.asks().values().map(|ask| (view[ask.app].sequence, ask.priority, ask.id)).collect();
        asks.sort();
        let nodes: Vec<_> = view.nodes().values().map(|node| node.id).collect();
        for (.., ask) in asks {
            for &node in &nodes {
                while round.view().fits(ask, node) && round.allocate(ask, node).is_ok() {
                    if round.is_spent() {
                        return Some(round.now());
                    }
                }
            }
        }
        None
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
