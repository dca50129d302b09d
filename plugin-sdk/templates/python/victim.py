from heddle import Settings
from wit_world.imports.victims import Candidate, Cause


class Policy:
    version = "0.1.0"
    summary = "Takes the smallest containers first, and AMs last"

    def __init__(self, settings: Settings) -> None:
        self.master_cost = settings.integer("master-cost", 1_000_000)

    def cost(self, now: int, cause: Cause, candidate: Candidate) -> float:
        return candidate.size.memory_mb + (self.master_cost if candidate.master else 0)
