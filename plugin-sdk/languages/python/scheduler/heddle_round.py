"""A scheduler's turn: each proposal goes to the host and, if it is accepted, into the view."""

from collections.abc import Callable, Iterable

from componentize_py_types import Err
from heddle_gangs import may_take
from heddle_ledger import View
from heddle_records import App, Ask, Container, Node
from wit_world.imports import changes, proposals

MAX_REFUSALS = 1000
"""After this many in a turn, an ask that has been refused is left for the next."""


def accepted(proposal: Callable[..., object], *arguments: object) -> bool:
    try:
        proposal(*arguments)
    except Err:
        return False
    return True


class Round:
    """One turn. A proposal says whether the host agreed. The view does not follow what `host` is used for."""

    def __init__(self, view: View, now: int, slice: int, host: proposals.Round) -> None:
        self.view, self.now, self.slice, self.host = view, now, slice, host
        self.refused: list[int] = []
        self.stopped: set[Ask] = set()
        """The asks that have met a limit which the view does not know, such as a queue's maximum."""
        self.allocated_on: set[Node] = set()
        self.next_turn: int | None = None

    @property
    def spent(self) -> bool:
        """Whether the turn has made its share of allocations. If so, return `round.now` to get another soon."""
        return self.slice <= 0

    def wake_at(self, time: int) -> None:
        """Asks for a turn no later than this, whatever the policy returns."""
        self.next_turn = time if self.next_turn is None else min(self.next_turn, time)

    def may_take(self, ask: Ask) -> bool:
        """Keeps gangs from blocking each other. Ask before serving any ask; if it may, give it all that it can get."""
        may, again = may_take(self.view, ask, self.disband)
        if again is not None:
            self.wake_at(again)
        return may

    def fits(self, ask: Ask, node: Node) -> bool:
        """Whether it is worth proposing."""
        if ask.facts.count == 0 or any(0 < amount > node.free(kind) for kind, amount in enumerate(ask.facts.size)):
            return False
        if ask.ask_class and ask.ask_class.fleeting and node in self.allocated_on:
            self.wake_at(self.now)
            return False
        return (
            ask not in self.stopped
            and self.view.allows(ask, node)
            and (len(self.refused) < MAX_REFUSALS or ask.facts.id not in self.refused)
        )

    def allocate(self, ask: Ask, node: Node) -> bool:
        """Grants one container, and ends the node's hold if it was for this ask."""
        wanted = ask.facts
        try:
            allocation = self.host.allocate(wanted.id, node.facts.id)
        except Err as refusal:
            if refusal.value == proposals.Refusal.OTHER and self.fits(ask, node):
                self.stopped.add(ask)
            self.refused.append(wanted.id)
            return False
        facts = changes.Container(
            id=allocation.container,
            sequence=allocation.sequence,
            app=wanted.app,
            node=node.facts.id,
            size=wanted.size,
            partition=wanted.partition,
            priority=wanted.priority,
            allocated=self.now,
            expected_run_ms=wanted.expected_run_ms,
            master=wanted.master,
        )
        self.view.add(facts, ask.tags)
        self.allocated_on.add(node)
        if node.hold and node.hold.ask == wanted.id:
            node.hold = None
        for name in ask.places.keys() & {node.facts.host, node.facts.rack}:
            ask.places[name].count -= 1
            if ask.places[name].count == 0:
                del ask.places[name]
        wanted.count -= 1
        if ask.tags:
            # No change will say that this has met the constraint of an ask that was passed over.
            self.wake_at(self.now)
        if ask.gang:
            ask.gang.since = ask.gang.since if ask.gang.gathered else self.now
            ask.gang.gathered += 1
            # A turn that ended within a gang would leave it gathering for no reason.
            if wanted.count > 0:
                return True
        self.slice -= ask.gang.gathered if ask.gang else 1
        if ask.ask_class and ask.ask_class.fleeting:
            # The next container should go by the node's new verdict.
            self.slice = 0
        return True

    def activate(self, app: App) -> bool:
        """Records that the application has passed the limits on running applications."""
        if agreed := accepted(self.host.activate, app.facts.id):
            app.facts.active = True
        return agreed

    def hold(self, ask: Ask, node: Node) -> bool:
        """Records that the node is kept for the ask."""
        if agreed := accepted(self.host.hold, ask.facts.id, node.facts.id):
            node.hold = node.hold or changes.Hold(node.facts.id, ask.facts.id, self.now)
        return agreed

    def release_hold(self, node: Node) -> bool:
        if agreed := accepted(self.host.release_hold, node.facts.id):
            node.hold = None
        return agreed

    def rank_victims(self, containers: Iterable[Container]) -> list[Container]:
        """Sorts them as the `victim` plugins would have them taken. Equals keep their order."""
        given = list(containers)
        ranks = self.host.rank_victims([container.facts.id for container in given])
        return given if ranks is None else [given[at] for at in sorted(range(len(given)), key=ranks.__getitem__)]

    def notice(self, container: Container) -> int | None:
        """Warns the AM, and gives the earliest time for `preempt`, or None if refused. Needs the grant `preempt`."""
        try:
            earliest = self.host.notice(container.facts.id)
        except Err:
            return None
        container.noticed = container.noticed or self.now
        return earliest

    def withdraw_notice(self, container: Container) -> bool:
        if agreed := accepted(self.host.withdraw_notice, container.facts.id):
            container.noticed = None
        return agreed

    def preempt(self, container: Container) -> bool:
        """Kills a container whose notice period has passed. It leaves the view after this turn."""
        return accepted(self.host.preempt, container.facts.id)

    def disband(self, ask: Ask) -> bool:
        """Gives up the containers that a gang has gathered. They leave the view after this turn."""
        return accepted(self.host.disband, ask.facts.id)

    def reject(self, ask: Ask, reason: str) -> bool:
        """Ends an ask that can never be granted, and tells its AM why."""
        return accepted(self.host.reject, ask.facts.id, reason)
