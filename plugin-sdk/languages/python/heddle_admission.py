"""The policy has `review_job(now, job, usage)`, `review_ask(now, ask, usage)` or both. The default accepts."""

from heddle import BasePlugin
from policy import Policy
from wit_world import exports
from wit_world.imports.reviews import Ask, Decision, Decision_Accept, Job, Usage


class Plugin(BasePlugin):
    policy_class = Policy


def decide(method: str, now: int, subject: Job | Ask, usage: Usage) -> Decision:
    review = getattr(Plugin.policy, method, None)
    decision: Decision = review(now, subject, usage) if review else Decision_Accept([])
    return decision


class Admission(exports.Admission):
    def review_job(self, now: int, job: Job, usage: Usage) -> Decision:
        return decide("review_job", now, job, usage)

    def review_ask(self, now: int, ask: Ask, usage: Usage) -> Decision:
        return decide("review_ask", now, ask, usage)
