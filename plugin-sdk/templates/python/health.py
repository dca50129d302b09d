from componentize_py_types import Err
from heddle import Settings
from wit_world.exports.health import Verdict, Verdict_Healthy, Verdict_Unhealthy
from wit_world.imports import probes


class Policy:
    version = "0.1.0"
    summary = "Takes a node out while a file exists"

    def __init__(self, settings: Settings) -> None:
        self.file = settings.text("file", "/etc/heddle/maintenance")
        settings.need(f"read:{self.file}")

    def check(self, now: int) -> Verdict:
        try:
            reason = probes.read_file(self.file)
        except Err as cause:
            return Verdict_Unhealthy(str(cause.value))
        return Verdict_Healthy() if reason is None else Verdict_Unhealthy(f"in maintenance: {reason}")
