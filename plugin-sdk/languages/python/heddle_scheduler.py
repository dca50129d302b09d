"""The policy is a `heddle_view.Scheduler`."""

from heddle import BasePlugin
from heddle_view import Round, View
from policy import Policy
from wit_world import exports
from wit_world.exports.planner import Plan, Request
from wit_world.exports.scheduler import Admission, Reason, Share
from wit_world.imports import proposals
from wit_world.imports.changes import Change, Slot
from wit_world.imports.types import Queue, Submission
from wit_world.imports.verdicts import FitChange


class Plugin(BasePlugin):
    policy_class = Policy


view = View()


def policy() -> Policy:
    own: Policy = Plugin.policy
    return own


class Scheduler(exports.Scheduler):
    def update(self, now: int, changes: list[Change]) -> None:
        view.now, on_change = now, policy().on_change
        for change in changes:
            on_change(view, change)
            view.apply(change)

    def schedule(self, now: int, slice: int, round: proposals.Round) -> int | None:
        view.now, turn = now, Round(view, now, slice, round)
        if (wanted := policy().schedule(turn)) is not None:
            turn.wake_at(wanted)
        return turn.next_turn

    def admit(self, submission: Submission, existing: int | None) -> Admission:
        return policy().admit(view, submission, existing)

    def queues(self) -> list[Queue]:
        return policy().queues(view)

    def shares(self) -> list[Share]:
        return policy().shares(view)

    def headroom(self, app: int) -> list[int]:
        return policy().headroom(view, app)

    def explain(self, app: int) -> Reason | None:
        return policy().explain(view, app)


class Fitting(exports.Fitting):
    def update_fit(self, now: int, changes: list[FitChange]) -> None:
        for change in changes:
            view.apply_fit(change)


class Planner(exports.Planner):
    def plans(self) -> list[Plan]:
        return policy().plans(view)

    def fit(self, now: int, request: Request) -> list[Slot]:
        view.now = now
        return policy().fit(view, request)
