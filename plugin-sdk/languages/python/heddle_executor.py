"""The policy has `prepare(container, plan)`, which raises `componentize_py_types.Err(reason)` to refuse."""

from heddle import BasePlugin
from policy import Policy
from wit_world import exports
from wit_world.exports.executor import Container
from wit_world.imports.plans import Plan


class Plugin(BasePlugin):
    policy_class = Policy


class Executor(exports.Executor):
    def prepare(self, container: Container, plan: Plan) -> None:
        Plugin.policy.prepare(container, plan)
