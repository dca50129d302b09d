"""The policy has `cost(now, cause, candidate)`. The cheapest containers are taken first."""

from heddle import BasePlugin
from policy import Policy
from wit_world import exports
from wit_world.imports.victims import Candidate, Cause


class Plugin(BasePlugin):
    policy_class = Policy


class Victim(exports.Victim):
    def costs(self, now: int, cause: Cause, candidates: list[Candidate]) -> list[float]:
        return [float(Plugin.policy.cost(now, cause, candidate)) for candidate in candidates]
