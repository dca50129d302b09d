"""Counts allocation tags, and tests a node against an ask's constraint as the host will."""

from heddle_records import App, Ask, Container, Node
from wit_world.imports import changes

Area = int | str | None
"""A node's handle, a rack, or the whole cluster."""


def is_among(app: App, owners: changes.Owners, ask: Ask) -> bool:
    match owners:
        case changes.Owners_Asker():
            return app is ask.app
        case changes.Owners_Others():
            return app is not ask.app
        case changes.Owners_App(sequence):
            return app.facts.sequence == sequence
        case changes.Owners_Tagged(tag):
            return tag in app.facts.tags
    return True


class Tags:
    def __init__(self) -> None:
        self.counts: dict[tuple[str, Area], dict[App, int]] = {}

    def count(self, container: Container, step: int) -> None:
        for tag in container.tags:
            for area in (container.node.facts.id, container.node.facts.rack, None):
                apps = self.counts.setdefault((tag, area), {})
                apps[container.app] = apps.get(container.app, 0) + step
                if apps[container.app] == 0:
                    del apps[container.app]
                if not apps:
                    del self.counts[tag, area]

    def allow(self, ask: Ask, node: Node) -> bool:
        """Whether the node meets the ask's constraint."""
        return not ask.any_of or any(all(self.meets(ask, it, node) for it in each) for each in ask.any_of)

    def meets(self, ask: Ask, condition: changes.Condition, node: Node) -> bool:
        if not isinstance(condition, changes.Condition_Tags):
            return (condition.value in node.facts.attributes) == isinstance(condition, changes.Condition_Has)
        wanted, least = condition.value, condition.value.min
        # Otherwise the first container of an ask that wants to be near its own could never start.
        if wanted.tag in ask.tags and is_among(ask.app, wanted.owners, ask):
            least = min(least, self.count_in(ask, wanted, None))
        return least <= self.count_in(ask, wanted, node.facts.rack if wanted.by_rack else node.facts.id) <= wanted.max

    def count_in(self, ask: Ask, wanted: changes.Cardinality, area: Area) -> int:
        apps = self.counts.get((wanted.tag, area), {})
        return sum(count for app, count in apps.items() if is_among(app, wanted.owners, ask))
