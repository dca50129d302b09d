"""The policy has `check(now)`."""

from heddle import BasePlugin
from policy import Policy
from wit_world import exports
from wit_world.exports.health import Verdict


class Plugin(BasePlugin):
    policy_class = Policy


class Health(exports.Health):
    def check(self, now: int) -> Verdict:
        verdict: Verdict = Plugin.policy.check(now)
        return verdict
