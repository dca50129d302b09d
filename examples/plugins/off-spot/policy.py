"""Keeps one team off spot nodes at night, when nobody is there to restart a job that loses its node."""

from heddle import Settings
from heddle_verdicts import allow, attribute, veto
from wit_world.imports import site
from wit_world.imports.fits import Ask, Fact, Node, Verdict


def hour(settings: Settings, key: str, default: int) -> int:
    value = settings.integer(key, default)
    if value not in range(24):
        settings.refuse(key, "it must be from 0 to 23")
    return value


class Policy:
    version = "0.1.0"
    summary = "Keeps a team's queues off spot nodes at night, by the site's clocks"
    reads = [Fact.QUEUE]

    def __init__(self, settings: Settings) -> None:
        self.queue = settings.text("queue", "root.research")
        self.attribute = settings.text("attribute", "rm.yarn.io/spot")
        self.start, self.end = hour(settings, "from-hour", 18), hour(settings, "until-hour", 6)

    def judge(self, now: int, ask: Ask, node: Node) -> Verdict:
        is_team = f"{ask.app.queue}.".startswith(f"{self.queue}.")
        if not is_team or attribute(node, self.attribute) != "true":
            return allow()
        # Each verdict says when it runs out, so waiting asks are woken in the morning.
        if (site.to_local(now).hour - self.start) % 24 < (self.end - self.start) % 24:
            return veto(f"{self.queue} stays off spot nodes until {self.end:02}:00", site.next_local(now, self.end, 0))
        return allow(valid_until=site.next_local(now, self.start, 0))
