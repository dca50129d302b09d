"""The policy has `reads`, a list of facts, and `judge(now, ask, node)`, which answers with one of `heddle_verdicts`."""

from heddle import BasePlugin
from policy import Policy
from wit_world import exports
from wit_world.imports.fits import Ask, Fact, Node, Verdict


class Plugin(BasePlugin):
    policy_class = Policy


class Fit(exports.Fit):
    def reads(self) -> list[Fact]:
        return list(Plugin.policy.reads)

    def judge(self, now: int, ask: Ask, nodes: list[Node]) -> list[Verdict]:
        return [Plugin.policy.judge(now, ask, node) for node in nodes]
