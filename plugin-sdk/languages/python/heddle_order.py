"""The policy has any of `rank_queue`, `rank_app` and `rank_node`. Each gives up to three integers; lower goes first.

One that is to be asked again at some time, or that does not depend on usage, gives a whole `Key`. The module
`wit_world.imports.subject` has more on what is ranked, such as its past usage and its expected run time.
"""

from heddle import BasePlugin
from policy import Policy
from wit_world import exports
from wit_world.imports.ranks import AppStanding, Key, NodeStanding, QueueStanding


class Plugin(BasePlugin):
    policy_class = Policy


def key(method: str, standing: object) -> Key:
    rank = getattr(Plugin.policy, method, None)
    answer = rank(standing) if rank else ()
    if isinstance(answer, Key):
        return answer
    first, second, third = [*answer, 0, 0, 0][:3]
    return Key(first, second, third, valid_until=0, ignores_usage=rank is None)


class Order(exports.Order):
    def rank_queue(self, standing: QueueStanding) -> Key:
        return key("rank_queue", standing)

    def rank_app(self, standing: AppStanding) -> Key:
        return key("rank_app", standing)

    def rank_node(self, standing: NodeStanding) -> Key:
        return key("rank_node", standing)
