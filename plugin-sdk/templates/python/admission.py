from heddle import Settings
from wit_world.imports.reviews import Amendment_LifetimeS, Ask, Decision, Decision_Accept, Decision_Refuse, Job, Usage


class Policy:
    version = "0.1.0"
    summary = "Gives each job a lifetime, and limits the count of an ask"

    def __init__(self, settings: Settings) -> None:
        self.lifetime_s = settings.integer("lifetime-s", 86_400)
        self.max_count = settings.integer("max-count", 1000)
        if self.lifetime_s < 1:
            settings.refuse("lifetime-s", "it must be at least 1")

    def review_job(self, now: int, job: Job, usage: Usage) -> Decision:
        return Decision_Accept([Amendment_LifetimeS(self.lifetime_s)] if job.lifetime_s is None else [])

    def review_ask(self, now: int, ask: Ask, usage: Usage) -> Decision:
        if ask.count > self.max_count:
            return Decision_Refuse(f"an ask may be for at most {self.max_count} containers")
        return Decision_Accept([])
