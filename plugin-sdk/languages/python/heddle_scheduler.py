"""The policy is a `heddle_view.Scheduler`."""

from heddle import BasePlugin
from heddle_view import Round, View
from policy import Policy
from wit_world import exports
from wit_world.exports.scheduler import Admission, Reason, Share
from wit_world.imports import proposals
from wit_world.imports.changes import Change
from wit_world.imports.types import Queue, Submission


class Plugin(BasePlugin):
    policy_class = Policy


view = View()


def policy() -> Policy:
    own: Policy = Plugin.policy
    return own


class Scheduler(exports.Scheduler):
    def update(self, now: int, changes: list[Change]) -> None:
        for change in changes:
            view.apply(change)

    def schedule(self, now: int, slice: int, round: proposals.Round) -> int | None:
        return policy().schedule(Round(view, now, slice, round))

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
