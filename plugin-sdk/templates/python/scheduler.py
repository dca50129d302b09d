from heddle import Settings
from heddle_view import Round, Scheduler


class Policy(Scheduler):
    version = "0.1.0"
    summary = "Serves the oldest application first, on the first node with room"

    def __init__(self, settings: Settings) -> None:
        pass

    def schedule(self, round: Round) -> int | None:
        for ask in sorted(round.view.asks.values(), key=lambda ask: (ask.app.facts.sequence, ask.facts.priority)):
            if not round.may_take(ask):
                continue
            for node in round.view.nodes_for(ask):
                while round.fits(ask, node) and round.allocate(ask, node):
                    if round.spent:
                        return round.now
        return None
