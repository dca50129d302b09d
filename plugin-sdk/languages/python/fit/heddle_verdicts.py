"""A fit policy's answer. It holds until the node or data that was read changes, or until any `valid_until`."""

from collections.abc import Iterable

from wit_world.imports.fits import Node, Verdict


def allow(score: int = 0, devices: Iterable[str] = (), valid_until: int = 0) -> Verdict:
    """Higher scores are preferred. `devices` are the ids of the free ones that the next container should get."""
    return Verdict(None, score, list(devices), valid_until)


def veto(reason: str, valid_until: int = 0) -> Verdict:
    """`heddle why` shows the reason."""
    return Verdict(reason, 0, [], valid_until)


def attribute(node: Node, name: str) -> str | None:
    """`name` is the whole name, such as `rm.yarn.io/spot`."""
    return next((own.value for own in node.attributes if own.name == name), None)
