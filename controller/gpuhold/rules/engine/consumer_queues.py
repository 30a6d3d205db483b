"""Consumers that name the very same claims, and so can only use them one after another.

A look at their set takes in only the front of the queue and whoever has the claims, so that a handover costs the same
however many wait. A consumer further back gets a look of its own: when it changes, and when the front leaves the
claims unused.
"""

from bisect import bisect_left, insort
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from msgspec.structs import replace

from gpuhold.api import kinds
from gpuhold.api.kinds import Kind
from gpuhold.api.meta import EPOCH, ObjectRef
from gpuhold.rules.cache.index import Index
from gpuhold.rules.cache.view import View
from gpuhold.rules.steps.shared.plan import Plan
from gpuhold.rules.steps.shared.queue_key import QueueKey

_FRONT = 4
# The pause between two rounds of looks at the back of a queue, for each of its members. A look takes a hundredth of it.
_PAUSE_PER_MEMBER = timedelta(milliseconds=20)

# A member's time of creation and its key.
_Place = tuple[datetime, str]


@dataclass(eq=False, slots=True)
class ConsumerQueue:
    kind: Kind
    claim_keys: frozenset[str]
    # Oldest first.
    places: list[_Place] = field(default_factory=list)
    next_round: datetime = EPOCH
    was_unused: bool = False

    def is_unused(self, view: View) -> bool:
        return not any(view.claims[key].consumer_uid for key in self.claim_keys if key in view.claims)

    def begin_round(self, view: View, now: datetime) -> list[ObjectRef]:
        """Returns the members behind the front."""
        self.was_unused = self.is_unused(view)
        self.next_round = now + len(self.places) * _PAUSE_PER_MEMBER
        return [ObjectRef(self.kind, key) for _, key in self.places[_FRONT:]]


class ConsumerQueues:
    def __init__(self, view: View) -> None:
        self._view = view
        self._queues: dict[tuple[Kind, frozenset[str]], ConsumerQueue] = {}
        self._by_claim: Index[str, ConsumerQueue] = Index()
        self._members: dict[ObjectRef, tuple[ConsumerQueue, _Place]] = {}

    def update(self, ref: ObjectRef) -> None:
        """Call it for each consumer or VM that has changed."""
        claim_keys = frozenset(self._view.named_claims.get(ref, ()))
        place = (self._view.get(ref).created, ref.key) if claim_keys else None
        if known := self._members.get(ref):
            if (known[0].claim_keys, known[1]) == (claim_keys, place):
                return
            self._leave(*self._members.pop(ref))
        if place:
            queue = self._queues.setdefault((ref.kind, claim_keys), ConsumerQueue(ref.kind, claim_keys))
            insort(queue.places, place)
            self._members[ref] = (queue, place)
            for key in claim_keys:
                self._by_claim.add(key, queue)

    def at_the_front(self, claim_key: str) -> Collection[ObjectRef]:
        """Of those that name the claim."""
        view = self._view
        everyone = view.named_by[claim_key]
        if len(everyone) <= _FRONT:
            return everyone
        front = {
            ObjectRef(each.kind, key): None for each in self._by_claim[claim_key] for _, key in each.places[:_FRONT]
        }
        claim = view.claims.get(claim_key)
        if claim and (user := view.consumers.get(claim.consumer_uid)) and user.ref in everyone:
            front[user.ref] = None
        return front

    def is_at_the_back(self, ref: ObjectRef) -> bool:
        if ref not in self._members:
            return False
        queue, place = self._members[ref]
        is_behind = len(queue.places) > _FRONT and place >= queue.places[_FRONT]
        return is_behind and self._view.get(ref).uid not in self._view.claims_of_consumer

    def needing_a_round(self, refs: Iterable[ObjectRef]) -> list[ConsumerQueue]:
        """Of a set that has nothing to write: the queues whose back may start, or now waits for another reason."""
        queues = {self._members[ref][0]: None for ref in refs if ref in self._members}
        return [
            each for each in queues if len(each.places) > _FRONT and (each.was_unused or each.is_unused(self._view))
        ]

    def _leave(self, queue: ConsumerQueue, place: _Place) -> None:
        del queue.places[bisect_left(queue.places, place)]
        if not queue.places:
            del self._queues[queue.kind, queue.claim_keys]
            for key in queue.claim_keys:
                self._by_claim.discard(key, queue)


def own_part(plan: Plan, member: ObjectRef) -> Plan:
    """Of a plan that was made for a member at the back of a queue.

    The member waits under its own name, or the next look at the front would take it out of line. And only looks at the
    front say why a claim waits, or the two would undo each other's writes.
    """

    def own(key: QueueKey) -> QueueKey:
        return key._replace(key=member.key, kind_name=member.kind.name, ref=member)

    plan = replace(plan, wake_on=tuple((own(key), condition) for key, condition in plan.wake_on))
    if all(write.kind is kinds.CLAIM and not write.needed_by for write in plan.writes):
        return replace(plan, writes=(), queue_key=None)
    return replace(plan, queue_key=plan.queue_key and own(plan.queue_key))
