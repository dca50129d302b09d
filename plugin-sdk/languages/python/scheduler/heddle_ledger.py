"""A scheduler's copy of the host's ledger, kept current from its changes. It makes no decisions."""

from heddle_records import App, Ask, AskClass, Container, Node, total
from heddle_tags import Tags
from wit_world.imports import changes, verdicts


class View:
    """Each table is by handle."""

    def __init__(self) -> None:
        self.now = 0
        self.partitions: dict[int, changes.Partition] = {}
        self.nodes: dict[int, Node] = {}
        self.apps: dict[int, App] = {}
        self.asks: dict[int, Ask] = {}
        self.containers: dict[int, Container] = {}
        self.reservations: dict[str, changes.Reservation] = {}
        self.exclusive: dict[int, bool] = {}
        self.classes: dict[int, AskClass] = {}
        self.tags = Tags()
        self.gatherers: dict[int, Ask] = {}
        """The last gang that `Round.may_take` let gather in each partition."""

    def total(self, partition: int) -> list[int]:
        """The sum of a partition's nodes."""
        return total(node.facts.size for node in self.nodes.values() if node.facts.partition == partition)

    def used(self, partition: int) -> list[int]:
        """The sum of the containers on a partition's nodes."""
        return total(node.used for node in self.nodes.values() if node.facts.partition == partition)

    def allows(self, ask: Ask, node: Node) -> bool:
        """Whether the host would allow it if there were room. Holds are not looked at."""
        is_cleared = ask.ask_class is None or node.facts.id in ask.ask_class.scores
        return is_cleared and self.allows_place(ask, node) and self.tags.allow(ask, node)

    def allows_place(self, ask: Ask, node: Node) -> bool:
        """As `allows`, but for the constraint and the `fit` plugins."""
        wanted, place = ask.facts, node.facts
        borrows = wanted.partition == 0 and not wanted.master and not self.exclusive[place.partition]
        return (
            wanted.count > 0
            and place.open
            and wanted.node in (None, place.id)
            and (wanted.partition == place.partition or borrows)
            and (place.host in ask.places or (ask.places.get(place.rack) or ask).relax)
            and ask.app.avoids.isdisjoint((place.host, place.rack))
        )

    def score(self, ask: Ask, node: Node) -> int:
        """What the `fit` plugins make of the node for the ask. Higher is better."""
        return ask.ask_class.scores.get(node.facts.id, 0) if ask.ask_class else 0

    def nodes_for(self, ask: Ask) -> list[Node]:
        """The nodes that no `fit` plugin keeps the ask off, the highest score first."""
        if ask.ask_class is None:
            return list(self.nodes.values())
        scores = ask.ask_class.scores
        return [self.nodes[handle] for handle in sorted(scores, key=lambda handle: (-scores[handle], handle))]

    def add(self, facts: changes.Container, tags: list[str]) -> None:
        container = Container(facts, self.apps[facts.app], self.nodes[facts.node], tags)
        self.containers[facts.id] = container.app.containers[facts.id] = container.node.containers[facts.id] = container
        container.charge(1)
        self.tags.count(container, 1)

    def remove(self, handle: int) -> None:
        container = self.containers.pop(handle)
        del container.app.containers[handle], container.node.containers[handle]
        container.charge(-1)
        self.tags.count(container, -1)

    def set_node(self, facts: changes.Node) -> None:
        node = self.nodes.setdefault(facts.id, Node(facts))
        # Its rack may be another.
        for container in node.containers.values():
            self.tags.count(container, -1)
        node.facts = facts
        for container in node.containers.values():
            self.tags.count(container, 1)

    def apply(self, change: changes.Change) -> None:
        match change:
            case changes.Change_ContainerAdded(added):
                self.add(added, [])
            case changes.Change_ContainerRemoved(handle):
                self.remove(handle)
            case changes.Change_ContainerResized(resize):
                container = self.containers[resize.container]
                container.charge(-1)
                container.facts.size = resize.size
                container.charge(1)
            case changes.Change_ContainerTagged(tagged):
                self.containers[tagged.container].tags = tagged.tags
                self.tags.count(self.containers[tagged.container], 1)
            case changes.Change_AskAdded(ask):
                self.asks[ask.id] = self.apps[ask.app].asks[ask.id] = Ask(ask, self.apps[ask.app])
            case changes.Change_AskCount(count):
                self.asks[count.ask].facts.count = count.count
            case changes.Change_AskLocality(locality):
                self.asks[locality.ask].places = {place.name: place for place in locality.places if place.count > 0}
                self.asks[locality.ask].relax = locality.relax
            case changes.Change_AskTerms(terms):
                self.asks[terms.ask].tags, self.asks[terms.ask].any_of = terms.tags, terms.any_of
            case changes.Change_AskGang(gang):
                self.asks[gang.ask].gang = gang
            case changes.Change_AskRemoved(handle):
                removed = self.asks.pop(handle)
                removed.facts.count = 0
                del removed.app.asks[handle]
            case changes.Change_NodeSet(node):
                self.set_node(node)
            case changes.Change_NodeLoad(load):
                self.nodes[load.node].load = load
            case changes.Change_NodeRemoved(handle):
                del self.nodes[handle]
                for ask_class in self.classes.values():
                    ask_class.scores.pop(handle, None)
            case changes.Change_AppSet(app):
                self.apps.setdefault(app.id, App(app)).facts = app
            case changes.Change_AppAvoids(avoidance):
                self.apps[avoidance.app].avoids = set(avoidance.places)
            case changes.Change_AppRemoved(handle):
                del self.apps[handle]
            case changes.Change_HoldSet(hold):
                self.nodes[hold.node].hold = hold
            case changes.Change_HoldRemoved(handle):
                self.nodes[handle].hold = None
            case changes.Change_NoticeSet(notice):
                self.containers[notice.container].noticed = notice.since
            case changes.Change_NoticeRemoved(handle):
                self.containers[handle].noticed = None
            case changes.Change_PartitionSet(partition):
                self.partitions[partition.id], self.exclusive[partition.id] = partition, partition.exclusive
            case changes.Change_PartitionRemoved(handle):
                self.partitions.pop(handle, None)
            case changes.Change_ReservationSet(reservation):
                self.reservations[reservation.id] = reservation
            case changes.Change_ReservationRemoved(name):
                self.reservations.pop(name, None)

    def apply_fit(self, change: verdicts.FitChange) -> None:
        match change:
            case verdicts.FitChange_VerdictSet(verdict):
                scores = self.classes[verdict.class_id].scores
                if verdict.vetoed:
                    scores.pop(verdict.node, None)
                else:
                    scores[verdict.node] = verdict.score
            case verdicts.FitChange_AskJoined(membership):
                self.asks[membership.ask].ask_class = self.classes[membership.class_id]
            case verdicts.FitChange_ClassSet(facts):
                ask_class = self.classes.setdefault(facts.id, AskClass(facts.fleeting))
                ask_class.fleeting, ask_class.scores = facts.fleeting, {}
            case verdicts.FitChange_ClassRemoved(handle):
                removed = self.classes.pop(handle, None)
                for ask in self.asks.values():
                    if ask.ask_class is removed:
                        ask.ask_class = None
