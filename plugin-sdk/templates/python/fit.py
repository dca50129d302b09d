from heddle import Settings
from heddle_verdicts import allow, attribute, veto
from wit_world.imports.fits import Ask, Fact, Node, Verdict


class Policy:
    version = "0.1.0"
    summary = "Keeps AMs off spot nodes, and prefers those for other containers"
    reads = [Fact.MASTER]

    def __init__(self, settings: Settings) -> None:
        self.attribute = settings.text("attribute", "rm.yarn.io/spot")

    def judge(self, now: int, ask: Ask, node: Node) -> Verdict:
        if attribute(node, self.attribute) != "true":
            return allow()
        return veto("an AM must not run on a spot node") if ask.master else allow(score=1)
