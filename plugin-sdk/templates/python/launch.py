from heddle import Settings
from wit_world.imports.launches import Adjustment, Container


class Policy:
    version = "0.1.0"
    summary = "Tells each container how much heap it may use"

    def __init__(self, settings: Settings) -> None:
        self.percent = settings.integer("percent", 80)

    def adjust(self, now: int, container: Container, adjustment: Adjustment) -> None:
        adjustment.set_env("HEAP_MB", str(container.size.memory_mb * self.percent // 100))
