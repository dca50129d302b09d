"""What a scheduler's policy imports: its base class, the view with its records, and the round."""

from componentize_py_types import Err
from heddle_ledger import View
from heddle_records import MAX_RESOURCE_TYPES, App, Ask, Container, Node
from heddle_round import MAX_REFUSALS, Round
from wit_world.exports.planner import Plan, Request
from wit_world.exports.scheduler import Admission, Reason, Share
from wit_world.imports.changes import Change, Slot
from wit_world.imports.types import Queue, QueueState, Submission

__all__ = ["MAX_REFUSALS", "MAX_RESOURCE_TYPES", "App", "Ask", "Container", "Node", "Round", "Scheduler", "View"]


class Scheduler:
    """Only `schedule` is required. By default the leaf `root.default` takes every submission."""

    def schedule(self, round: Round) -> int | None:
        raise NotImplementedError

    def on_change(self, view: View, change: Change) -> None:
        """Hears of a change just before the view shows it. What it did itself through a `Round` is not repeated."""

    def admit(self, view: View, submission: Submission, existing: int | None) -> Admission:
        return Admission("root.default", submission.priority or 0, submission.lifetime_s, None, [])

    def queues(self, view: View) -> list[Queue]:
        """`root.default`, and the queues in which an earlier scheduler has left applications."""
        leaves = {"root.default"} | {app.facts.queue for app in view.apps.values()}
        paths = {leaf.rsplit(".", cut)[0] for leaf in leaves for cut in range(leaf.count(".") + 1)}
        state = {"root": QueueState.RUNNING, "root.default": QueueState.RUNNING}
        return [
            Queue(path, path in leaves, state.get(path, QueueState.DRAINING), False, 0, "*", " ", [], None, "")
            for path in sorted(paths)
        ]

    def shares(self, view: View) -> list[Share]:
        return []

    def headroom(self, view: View, app: int) -> list[int]:
        """The host cuts it down to what is free."""
        return [1 << 40] * MAX_RESOURCE_TYPES

    def explain(self, view: View, app: int) -> Reason | None:
        return None

    def plans(self, view: View) -> list[Plan]:
        """The queues that take reservations."""
        return []

    def fit(self, view: View, request: Request) -> list[Slot]:
        """Finds room for a reservation in one of the `plans`, or raises `Err(reason)`."""
        raise Err("the scheduler takes no reservations")
