"""Nodes that the scheduler or kubelet lately refused for a pinned pod."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from itertools import takewhile

from gpuhold.api.claims import Rejection
from gpuhold.api.meta import whole_seconds

AVOID_NODE_FOR = timedelta(minutes=10)


def rejection(node: str, reason: str, now: datetime) -> Rejection:
    return Rejection(node, whole_seconds(now) + AVOID_NODE_FOR, reason)


def with_newest(rejections: Iterable[Rejection] | None, newest: Rejection) -> tuple[Rejection, ...]:
    """A list of rejections has each node once, and the oldest first."""
    return (*(each for each in rejections or () if each.node_name != newest.node_name), newest)


class RecentRejections:
    """They outlast the pod that was refused, and its template claim."""

    def __init__(self) -> None:
        # The entry that was changed longest ago comes first.
        self._entries: dict[str, tuple[Rejection, ...]] = {}

    def of(self, key: str) -> tuple[Rejection, ...]:
        return self._entries.get(key, ())

    def add(self, key: str, newest: Rejection, now: datetime) -> None:
        self._entries[key] = with_newest(self._entries.pop(key, ()), newest)
        for expired in list(takewhile(lambda each: self._entries[each][-1].until <= now, self._entries)):
            del self._entries[expired]

    def add_if_unknown(self, key: str, stored: Iterable[Rejection], now: datetime) -> None:
        for each in stored:
            if not any(known.node_name == each.node_name and known.until >= each.until for known in self.of(key)):
                self.add(key, each, now)
