from heddle import Settings
from wit_world.exports.executor import Command_Argv, Container
from wit_world.imports.plans import Plan


class Policy:
    version = "0.1.0"
    summary = "Runs containers at a lower priority"

    def __init__(self, settings: Settings) -> None:
        self.niceness = settings.integer("niceness", 10)

    def prepare(self, container: Container, plan: Plan) -> None:
        command = container.command
        argv = command.value if isinstance(command, Command_Argv) else ["bash", "-c", command.value]
        plan.command(["nice", "-n", str(self.niceness), *argv])
        for variable in container.env:
            plan.set_env(variable.name, variable.value)
