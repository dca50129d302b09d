//! First come, first served, with backfill as batch systems have it: the oldest ask that does not fit is promised the
//! node where it can start soonest, and a later ask may use that node only if it is expected to have ended by then.

use heddle_plugin_sdk::scheduler::{Ask, Event, Node, NodeId, Placer, Round, Scheduler, View};
use heddle_plugin_sdk::{Invalid, Plugin, Settings, Time, metrics};

pub struct Backfill {
    /// Assumed for a container that states no run time.
    default_run_ms: u64,
    placer: Placer,
}

impl Plugin for Backfill {
    const SUMMARY: &str = "Serves asks in turn, and lets short ones pass a large one that they will not delay";

    fn configure(settings: &mut Settings) -> Result<Self, Invalid> {
        Ok(Backfill {
            default_run_ms: settings.parse("default-run-ms")?.unwrap_or(3_600_000),
            placer: Placer::default(),
        })
    }
}

impl Backfill {
    fn end(&self, start: Time, expected_run_ms: u64) -> Time {
        start.saturating_add(if expected_run_ms > 0 { expected_run_ms } else { self.default_run_ms })
    }

    /// When `node` is expected to have room for `ask`, if ever.
    fn start_on(&self, view: &View, ask: &Ask, node: &Node) -> Option<Time> {
        let running = node.containers.iter().map(|&container| &view[container]);
        let mut ends: Vec<_> = running.map(|it| (self.end(it.allocated, it.expected_run_ms), it.size)).collect();
        ends.sort();
        let mut free = node.free();
        ends.into_iter().find_map(|(end, size)| {
            free += size;
            ask.size.fits_in(&free).then_some(end)
        })
    }
}

impl Scheduler for Backfill {
    fn changed(&mut self, view: &View, event: &Event) {
        self.placer.hear(view, event);
    }

    fn schedule(&mut self, round: &mut Round<'_>) -> Option<Time> {
        self.placer.begin(round);
        let mut asks: Vec<_> =
            round.view().asks().values().map(|ask| (ask.since, round.view()[ask.app].sequence, ask.id)).collect();
        asks.sort();
        let mut promise: Option<(Time, NodeId)> = None;
        for (.., ask) in asks {
            let end = self.end(round.now(), round.view()[ask].expected_run_ms);
            let delays_no_one = |node| promise.is_none_or(|(start, kept)| node != kept || end <= start);
            let granted = self.placer.fill_where(round, ask, delays_no_one);
            if promise.is_some() && granted > 0 {
                metrics::add("backfilled", granted.into());
            }
            let view = round.view();
            if promise.is_none() && view[ask].count > 0 {
                let allowed = view.nodes().values().filter(|node| view.allows(ask, node.id));
                promise = allowed.filter_map(|node| Some((self.start_on(view, &view[ask], node)?, node.id))).min();
            }
        }
        self.placer.next_turn(round)
    }
}

heddle_plugin_sdk::export!(scheduler Backfill);

#[test]
fn a_large_ask_starts_when_it_was_promised() {
    use heddle_plugin_sdk::scheduler::{Resources, testing::Bench};

    let mut bench = Bench::<Backfill>::new(Settings::default()).unwrap();
    bench.add_node(Resources::new(4096, 4));
    let [running, large, long] = [(2048, 60_000), (4096, 0), (2048, 61_000)].map(|(memory_mb, run_ms)| {
        let app = bench.submit("alice", "").unwrap();
        bench.timed_ask(app, 1, Resources::new(memory_mb, 1), run_ms);
        app
    });
    bench.schedule(0);
    bench.finish(bench.view()[running].containers[0]);
    bench.schedule(60_000);
    assert_eq!([large, long].map(|app| bench.view()[app].containers.len()), [1, 0]);
}
