"""Sets with many writes in flight. Each reply asks for a look, and finding the whole set each time is quadratic."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from gpuhold.api.meta import ObjectRef
from gpuhold.rules.engine.in_flight import InFlight

_MANY_WRITES = 8
# A write may hang, and meanwhile the set may fall apart into sets that need not wait for it.
_REMEMBERED_FOR = timedelta(seconds=1)


class BusySet(NamedTuple):
    refs: Sequence[ObjectRef]
    # Those that had a write in flight. The last of them still has.
    written: list[ObjectRef]
    until: datetime


class BusySets:
    def __init__(self, in_flight: InFlight) -> None:
        self._in_flight = in_flight
        self._by_member: dict[ObjectRef, BusySet] = {}

    def remember(self, refs: Sequence[ObjectRef], written: list[ObjectRef], now: datetime) -> None:
        if len(written) > _MANY_WRITES:
            self._by_member.update(dict.fromkeys(refs, BusySet(refs, written, now + _REMEMBERED_FOR)))

    def find(self, member: ObjectRef, now: datetime) -> BusySet | None:
        busy = self._by_member.get(member)
        if busy is None:
            return None
        while busy.written and busy.written[-1] not in self._in_flight:
            busy.written.pop()
        if busy.written and now < busy.until:
            return busy
        for ref in busy.refs:
            self._by_member.pop(ref, None)
        return None
