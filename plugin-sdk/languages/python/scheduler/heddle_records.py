"""What a view holds. Each `facts` is the host's record, which `wit/scheduler.wit` describes.

Amounts of resources are lists: memory in MiB, vcores, and the rest.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from wit_world.imports import changes

MAX_RESOURCE_TYPES = 8


def total(amounts: Iterable[list[int]]) -> list[int]:
    """Adds up amounts of resources."""
    sums = [0] * MAX_RESOURCE_TYPES
    for each in amounts:
        for kind, amount in enumerate(each):
            sums[kind] += amount
    return sums


@dataclass(eq=False)
class Node:
    facts: changes.Node
    used: list[int] = field(default_factory=lambda: [0] * MAX_RESOURCE_TYPES)
    load: changes.Load | None = None
    """What it really uses, once its agent has said."""
    hold: changes.Hold | None = None
    """Keeping other asks off a held node is up to the policy."""
    containers: dict[int, Container] = field(default_factory=dict, repr=False)

    def free(self, kind: int) -> int:
        """Negative if the node was shrunk below what it runs."""
        return (self.facts.size[kind] if kind < len(self.facts.size) else 0) - self.used[kind]


@dataclass(eq=False)
class App:
    facts: changes.App
    used: list[int] = field(default_factory=lambda: [0] * MAX_RESOURCE_TYPES)
    avoids: set[str] = field(default_factory=set)
    """Its blacklist of hosts and racks."""
    asks: dict[int, Ask] = field(default_factory=dict, repr=False)
    containers: dict[int, Container] = field(default_factory=dict, repr=False)

    @property
    def pending(self) -> list[int]:
        """All that its asks still want."""
        return total([amount * ask.facts.count for amount in ask.facts.size] for ask in self.asks.values())


@dataclass(eq=False)
class AskClass:
    """The asks that the `fit` plugins cannot tell apart."""

    fleeting: bool
    """An allocation on a node outdates the verdict for that node."""
    scores: dict[int, int] = field(default_factory=dict)
    """By node. One that is missing is vetoed, or has not been judged."""


@dataclass(eq=False)
class Ask:
    facts: changes.Ask
    app: App
    places: dict[str, changes.Place] = field(default_factory=dict)
    """The hosts and racks that it still prefers."""
    relax: bool = True
    """Whether a node outside `places` will do."""
    tags: list[str] = field(default_factory=list)
    """The allocation tags that each of its containers carries."""
    any_of: list[list[changes.Condition]] = field(default_factory=list)
    """Its constraint: a node must meet every condition of one of these, if there are any."""
    gang: changes.Gang | None = None
    ask_class: AskClass | None = field(default=None, repr=False)
    rests_until: int = 0
    """A gang that `Round.may_take` has disbanded stands back until then."""


@dataclass(eq=False)
class Container:
    facts: changes.Container
    app: App
    node: Node
    tags: list[str] = field(default_factory=list)
    noticed: int | None = None
    """When its AM was told that it will be preempted."""

    @property
    def size(self) -> list[int]:
        return self.facts.size

    def charge(self, sign: int) -> None:
        for kind, amount in enumerate(self.facts.size):
            self.app.used[kind] += sign * amount
            self.node.used[kind] += sign * amount
