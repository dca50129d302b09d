"""Lets gangs come together without waiting for each other.

A gang that fits at once needs no care. Of the others, one in each partition gathers room as it frees up, and only if it
would fit beside the AMs that run there. It gives up what it has when that is no longer so, or when it takes too long.
"""

from collections.abc import Callable

from heddle_ledger import View
from heddle_records import Ask, Node, total

PATIENCE_MS = 600_000
"""How long a gang may gather. It then stands back for a tenth of that."""
SHORT_REST_MS = 1000
"""For a gang that was disbanded for any other reason."""


def may_take(view: View, ask: Ask, disband: Callable[[Ask], bool]) -> tuple[bool, int | None]:
    """Whether the ask may take containers now, and when to ask again even if nothing changes."""
    if ask.gang is None or ask.facts.count == 0:
        return ask.facts.count > 0, None
    if view.now < ask.rests_until:
        return False, ask.rests_until
    gatherer = view.gatherers.get(ask.facts.partition, ask)
    is_behind = gatherer is not ask and gatherer.facts.count > 0 and bool(gatherer.gang and gatherer.gang.gathered)
    if ask.gang.gathered == 0 and fits_at_once(view, ask):
        return True, None
    deadline = (ask.gang.since if ask.gang.gathered else view.now) + PATIENCE_MS
    if not is_behind and view.now < deadline and could_ever_fit(view, ask, ask.facts.count + ask.gang.gathered):
        view.gatherers[ask.facts.partition] = ask
        return True, deadline
    if ask.gang.gathered == 0:
        return False, None
    disband(ask)
    ask.rests_until = view.now + (SHORT_REST_MS if view.now < deadline else PATIENCE_MS // 10)
    return False, ask.rests_until


def has_room(view: View, ask: Ask, count: int, taken: Callable[[Node], list[int] | None]) -> bool:
    """Whether the ask's own partition holds so many. `taken` gives what a node cannot offer, or None to skip it."""
    for node in view.nodes.values():
        if node.facts.partition == ask.facts.partition and (used := taken(node)) is not None:
            size, wanted = total([node.facts.size]), enumerate(ask.facts.size)
            count -= max(0, min((size[kind] - used[kind]) // amount for kind, amount in wanted if amount > 0))
            if count <= 0:
                return True
    return False


def fits_at_once(view: View, ask: Ask) -> bool:
    """Never under a constraint or a fleeting verdict, where each container's place depends on those before it."""
    if ask.any_of or (ask.ask_class and ask.ask_class.fleeting):
        return False
    return has_room(view, ask, ask.facts.count, lambda node: node.used if view.allows(ask, node) else None)


def could_ever_fit(view: View, ask: Ask, count: int) -> bool:
    """AMs may be waiting for the gang, so their room never frees up. It errs on the side of fitting."""

    def taken(node: Node) -> list[int] | None:
        is_vetoed = ask.ask_class and not ask.ask_class.fleeting and node.facts.id not in ask.ask_class.scores
        if is_vetoed or not view.allows_place(ask, node):
            return None
        return total(container.size for container in node.containers.values() if container.facts.master)

    return has_room(view, ask, count, taken)
