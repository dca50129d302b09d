"""The policy has `adjust(now, container, adjustment)`, which raises `componentize_py_types.Err(reason)` to refuse."""

from heddle import BasePlugin
from policy import Policy
from wit_world import exports
from wit_world.imports.launches import Adjustment, Container


class Plugin(BasePlugin):
    policy_class = Policy


class Launch(exports.Launch):
    def adjust(self, now: int, container: Container, adjustment: Adjustment) -> None:
        Plugin.policy.adjust(now, container, adjustment)
