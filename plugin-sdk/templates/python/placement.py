from heddle import Settings
from wit_world.exports.placement import Decision, Decision_Pass, Decision_Queue
from wit_world.imports import host
from wit_world.imports.types import Submission


class Policy:
    version = "0.1.0"
    summary = "Sends applications with a tag to a queue"

    def __init__(self, settings: Settings) -> None:
        self.tag = settings.text("tag", "nightly")
        self.queue = settings.text("queue", "batch")

    def place(self, submission: Submission) -> Decision:
        if self.tag not in submission.tags:
            return Decision_Pass()
        host.add_metric("moved", 1.0)
        return Decision_Queue(self.queue)
