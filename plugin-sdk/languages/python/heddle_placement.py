"""The policy has `place(submission)`."""

from heddle import BasePlugin
from policy import Policy
from wit_world import exports
from wit_world.exports.placement import Decision
from wit_world.imports.types import Submission


class Plugin(BasePlugin):
    policy_class = Policy


class Placement(exports.Placement):
    def place(self, submission: Submission) -> Decision:
        decision: Decision = Plugin.policy.place(submission)
        return decision
