"""How the Nodes' shares have changed of late. The scheduler and each kubelet may still see the values from before."""

from collections import deque
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from gpuhold.api.meta import EPOCH
from gpuhold.api.nodes import Node

# How far their copies of a Node may lag behind ours.
LAG = timedelta(seconds=1)


class ShareChange(NamedTuple):
    node: str
    share: str
    before: int
    after: int
    seen_by_all: datetime


class ShareHistory:
    def __init__(self) -> None:
        self._changes: deque[ShareChange] = deque()
        self._unknown_until = EPOCH

    def begin_term(self, now: datetime) -> None:
        """The last leader may have changed any share a moment ago."""
        self._unknown_until = now + LAG

    def note(self, old: Node, new: Node, now: datetime) -> None:
        while self._changes and self._changes[0].seen_by_all <= now:
            self._changes.popleft()
        for share in old.shares | new.shares:
            before, after = old.shares.get(share, 0), new.shares.get(share, 0)
            if before != after:
                self._changes.append(ShareChange(new.name, share, before, after, now + LAG))

    def lowering_seen_by_all(self, node: str, share: str) -> datetime:
        lowerings = (
            each for each in self._changes if each.node == node and each.share == share and each.after < each.before
        )
        return max([self._unknown_until, *(each.seen_by_all for each in lowerings)])

    def raises(self, share: str) -> Iterator[ShareChange]:
        return (each for each in self._changes if each.share == share and each.after > each.before)
