"""Places an application by its tags. Each setting `queue-for.TAG` names a queue."""

from heddle import Settings
from wit_world.exports.placement import Decision, Decision_Pass, Decision_Queue, Decision_Reject
from wit_world.imports import queue_tree
from wit_world.imports.types import Submission


class Policy:
    version = "0.1.0"
    summary = "Sends an application to the queue that its tags call for"

    def __init__(self, settings: Settings) -> None:
        self.queues: dict[str, str] = {}
        for tag, name in settings.table("queue-for").items():
            match queue_tree.find(name):
                case [queue] if queue.leaf:
                    # The manager keeps tags in lower case.
                    self.queues[tag.lower()] = queue.path
                case _:
                    settings.refuse(f"queue-for.{tag}", f'"{name}" is not the name of exactly one leaf queue')

    def place(self, submission: Submission) -> Decision:
        match sorted({self.queues[tag] for tag in submission.tags if tag in self.queues}):
            case []:
                return Decision_Pass()
            case [queue]:
                return Decision_Queue(queue)
            case queues:
                return Decision_Reject(f"its tags call for {' and '.join(queues)}; keep one")
