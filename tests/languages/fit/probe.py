from heddle import Data, Settings
from heddle_view import Round, Scheduler, View
from wit_world.exports.planner import Plan, Request
from wit_world.imports import host, site
from wit_world.imports.changes import Change, Change_AskAdded, Slot


class Policy(Scheduler):
    version = "0.1.0"
    summary = "Reports what its view shows, proposes every ask on every node, and fails if the host disagrees"

    def __init__(self, settings: Settings) -> None:
        settings.need("preempt")
        self.data = Data("probe", int)
        self.look_up = settings.text("look-up")

    def on_change(self, view: View, change: Change) -> None:
        if isinstance(change, Change_AskAdded):
            host.add_metric("asks_heard", float(change.value.id not in view.asks))

    def plans(self, view: View) -> list[Plan]:
        return [Plan("root.default", "*", "*", "*")]

    def fit(self, view: View, request: Request) -> list[Slot]:
        return [Slot(request.arrival, request.deadline, request.stages[0].size)]

    def schedule(self, round: Round) -> int | None:
        view, nodes, containers = round.view, round.view.nodes.values(), round.view.containers.values()
        victims = round.rank_victims(containers)
        gangs = [ask.gang for ask in view.asks.values() if ask.gang and ask.gang.gathered]
        figures: dict[str, list[int]] = {
            "load_mb": [node.load.memory_mb for node in nodes if node.load],
            "holds": [node.hold.since for node in nodes if node.hold],
            "notices": [it.noticed or 0 for it in containers],
            "allocated": [it.facts.allocated + it.facts.sequence for it in containers],
            "expected_run_ms": [it.facts.expected_run_ms + it.facts.priority for it in containers],
            "tags": [len(it.tags) for it in containers],
            "gangs": [gang.since + gang.gathered for gang in gangs],
            "used_mb": [app.used[0] for app in view.apps.values()],
            "pending_mb": [app.pending[0] for app in view.apps.values()],
            "active": [app.facts.active for app in view.apps.values()],
            "reservations": [it.slots[0].end for it in view.reservations.values()],
            "best_scores": [view.score(ask, node) for ask in view.asks.values() for node in view.nodes_for(ask)[:1]],
            "first_victim_mb": [it.size[0] for it in victims[:1]],
            "data": [self.data.get() or 0],
            "local_time": [site.next_local(round.now, 18, 0), site.to_local(round.now).hour],
        }
        for name, terms in figures.items():
            host.set_metric(name, float(sum(terms)))
        if self.look_up:
            host.set_metric("looked_up", float(len(figures[self.look_up])))

        for victim in victims[:2]:
            assert round.withdraw_notice(victim) if victim.noticed else round.notice(victim)
        for ask in view.asks.values():
            round.activate(ask.app)
            for node in nodes:
                fits = round.fits(ask, node)
                assert fits == round.allocate(ask, node), f"the SDK says {fits} of {ask} on {node}"
                if round.spent:
                    assert not round.fits(ask, node)
                    return round.now
                if not fits and not round.hold(ask, node) and view.allows(ask, node):
                    round.release_hold(node)
        return None
