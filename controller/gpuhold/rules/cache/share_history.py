"""How the Nodes' shares have changed of late. The scheduler and each kubelet may still see the values from before."""

from collections import deque
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from gpuhold.api.meta import EPOCH
from gpuhold.api.nodes import Node

# How far their copies of a Node may lag behind ours.
LAG = timedelta(seconds=1)
# To the scheduler an absent share is 0, but kubelet enforces only a 0.
ABSENT = -1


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

    def note(self, old: Node, new: Node | None, now: datetime) -> None:
        """A Node that is gone has lost its shares, and may be created anew at once."""
        while self._changes and self._changes[0].seen_by_all <= now:
            self._changes.popleft()
        shares = new.shares if new else {}
        for share in old.shares | shares:
            before, after = old.shares.get(share, ABSENT), shares.get(share, ABSENT)
            if before != after:
                self._changes.append(ShareChange(old.name, share, before, after, now + LAG))

    def lowering_seen_by_all(self, node: str, share: str) -> datetime:
        return self.all_seen(each for each in self.of(share) if each.node == node and each.after < each.before)

    def other_values_forgotten(self, node: str, share: str, units: int) -> datetime:
        changes = (each for each in self.of(share) if each.node == node)
        return self.all_seen(each for each in changes if each.before not in (ABSENT, units))

    def all_seen(self, changes: Iterable[ShareChange]) -> datetime:
        return max([self._unknown_until, *(each.seen_by_all for each in changes)])

    def of(self, share: str) -> Iterator[ShareChange]:
        return (each for each in self._changes if each.share == share)
