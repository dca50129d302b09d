"""The policy has any of `rank_queue`, `rank_app` and `rank_node`. Each gives up to three integers; lower goes first."""

from heddle import BasePlugin
from policy import Policy
from wit_world import exports
from wit_world.imports.ranks import AppStanding, Key, NodeStanding, QueueStanding


class Plugin(BasePlugin):
    policy_class = Policy


def key(method: str, standing: object) -> Key:
    rank = getattr(Plugin.policy, method, None)
    first, second, third = [*(rank(standing) if rank else ()), 0, 0, 0][:3]
    return Key(first, second, third, valid_until=0, ignores_usage=rank is None)


class Order(exports.Order):
    def rank_queue(self, standing: QueueStanding) -> Key:
        return key("rank_queue", standing)

    def rank_app(self, standing: AppStanding) -> Key:
        return key("rank_app", standing)

    def rank_node(self, standing: NodeStanding) -> Key:
        return key("rank_node", standing)
