from heddle import Settings
from wit_world.imports.ranks import AppStanding


class Policy:
    version = "0.1.0"
    summary = "Serves the application that wants least first"

    def __init__(self, settings: Settings) -> None:
        pass

    def rank_app(self, standing: AppStanding) -> tuple[int, ...]:
        """Lower keys go first. There are `rank_queue` and `rank_node` too."""
        return standing.pending_memory_mb, standing.sequence
