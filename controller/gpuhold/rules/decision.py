"""One look at one set: what the steps know, and what they conclude."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, IntEnum
from typing import NamedTuple

from msgspec.structs import replace

from gpuhold.api import names
from gpuhold.api.claims import Claim, ClaimStatus
from gpuhold.api.meta import Object, Subject
from gpuhold.api.nodes import Node
from gpuhold.api.pods import Consumer
from gpuhold.rules import status as statuses
from gpuhold.rules.orders import DISABLED, policy_refusal
from gpuhold.rules.placement import NodeFilter, any_node, choose_node, no_capacity
from gpuhold.rules.policy import Policy
from gpuhold.rules.sets import ClaimSet
from gpuhold.rules.store import Store
from gpuhold.rules.waiting import Gate, Refusal
from gpuhold.rules.writes import Notice, Write, patch_status, record_usage, set_finalizer


class Stage(IntEnum):
    """The order of work."""

    UPKEEP = 0
    GATED = 1
    MOVE = 2
    LOST = 3
    ORDER = 4


class Turn(NamedTuple):
    """A place in the queue."""

    stage: Stage
    created: datetime
    key: str
    kind_name: str
    subject: Subject

    @classmethod
    def of(cls, stage: Stage, source: Object) -> "Turn":
        return cls(stage, source.created, source.key, source.kind.name, source.subject)


class Trouble(Enum):
    """What is wrong with a hold, once any grace period is over."""

    NODE_DOWN = "its node is gone or not Ready"
    UNITS_GONE = "its node no longer has the units, or no longer serves the class"
    DISPLACED = "a raw pod has taken its units"
    TAINTED = "its node has a taint that the class does not tolerate"


@dataclass(slots=True)
class Decision:
    store: Store
    policy: Policy
    troubles: Mapping[str, Trouble]
    group: ClaimSet
    now: datetime

    writes: list[Write] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    # When the writes are due, if they compete for units.
    turn: Turn | None = None
    # By claim key: why it waits. None leaves its status alone, for facts that are about to arrive.
    waiting: dict[str, Refusal | None] = field(default_factory=dict)
    gates: list[tuple[Turn, Gate]] = field(default_factory=list)
    wake_at: datetime | None = None

    @property
    def members(self) -> list[Claim]:
        """The claims that still need a node."""
        return [claim for claim in self.group.claims if not claim.deleted or claim.consumer_uid]

    def is_doomed(self, claim: Claim) -> bool:
        return self.troubles.get(claim.key) in (Trouble.NODE_DOWN, Trouble.UNITS_GONE)

    def stays(self, claim: Claim) -> bool:
        gpu_class = self.store.classes.get(claim.class_name)
        return bool(claim.holds and gpu_class and gpu_class.spec.on_cordon == "Stay") and not self.is_doomed(claim)

    def is_draining(self, claim: Claim) -> bool:
        node = self.store.nodes.get(claim.node)
        return (node is not None and node.cordoned) or self.troubles.get(claim.key) is Trouble.TAINTED

    def find_node(
        self, members: Sequence[Claim], accepts: NodeFilter = any_node, *, ignoring_pins_of: str = ""
    ) -> str | None:
        if not self.policy.enabled:
            return None
        troubled = (claim for claim in members if self.troubles.get(claim.key, Trouble.TAINTED) is not Trouble.TAINTED)
        failing = {claim.node for claim in troubled}

        def suits(node: Node) -> bool:
            return node.name not in failing and accepts(node)

        return choose_node(self.store, members, suits, self._anchors(members, ignoring_pins_of))

    def _anchors(self, members: Sequence[Claim], ignoring_pins_of: str) -> set[str] | None:
        """The only nodes where these claims may be together, or None if nothing ties them."""
        doomed = {claim.node for claim in members if self.is_doomed(claim)}
        staying = [claim for claim in members if self.stays(claim) and claim.node not in doomed]
        fixed = {each.node for each in members if each.consumer_uid != ignoring_pins_of and self.store.is_pinned(each)}
        # Stay claims on two working nodes meet on one of them, or their consumer could never start.
        fixed |= {each.node for each in staying if self.is_draining(each) or not self.store.nodes[each.node].ready}
        if fixed:
            return fixed if len(fixed) == 1 else set()
        return {claim.node for claim in staying} or None

    def no_room(self, members: Sequence[Claim]) -> Refusal:
        return no_capacity(members) if self.policy.enabled else DISABLED

    def admit(self, orders: Iterable[Claim]) -> list[Claim]:
        """The orders that pass every check but capacity, together. The others wait."""
        admitted: list[Claim] = []
        units: Counter[str] = Counter()
        for claim in orders:
            refusal = policy_refusal(self.store, claim, units)
            if refusal:
                self.wait([claim], refusal, Turn.of(Stage.ORDER, claim))
            elif claim.namespace in self.store.namespaces and self.store.classes[claim.class_name].protected:
                admitted.append(claim)
                units[claim.class_name] += claim.count
            else:
                # Its budgets are not known yet, or its class could still vanish under it.
                self.waiting.setdefault(claim.key, None)
        return admitted

    def wait(self, claims: Iterable[Claim], refusal: Refusal, turn: Turn) -> None:
        for claim in claims:
            self.waiting.setdefault(claim.key, refusal)
        self.watch(refusal.gates, turn)

    def watch(self, gates: Iterable[Gate], turn: Turn) -> None:
        self.gates += ((turn, gate) for gate in gates)

    def wake(self, moment: datetime) -> None:
        self.wake_at = min(moment, self.wake_at or moment)

    def wake_when_rejections_end(self, claim: Claim) -> None:
        for rejection in claim.status.rejected_nodes or ():
            if rejection.until > self.now:
                self.wake(rejection.until)

    def set_status(self, claim: Claim, status: ClaimStatus, summary: str, refusal: Refusal | None = None) -> None:
        status = statuses.explained(status, refusal, self.now)
        if status != claim.status:
            write = patch_status(claim, status, summary)
            write.booking = status if status.holds or claim.holds else None
            write.notice = statuses.news(claim, status)
            self.writes.append(write)

    def record(self, claim: Claim) -> Write:
        write = record_usage(claim, claim.status.held_until or self.now)
        write.subject, write.version = claim.subject, claim.version
        self.writes.append(write)
        return write

    def protect(self, claim: Claim) -> Write:
        write = set_finalizer(claim, claim.finalizers, names.CLAIM_FINALIZER, present=True)
        self.writes.append(write)
        return write

    def place(self, members: Sequence[Claim], node: str, turn: Turn, attach: Consumer | None = None) -> None:
        """Bring all members to the node. With `attach`, the same write attaches the first of its claims."""
        self.turn = turn
        unattached = {claim.key for claim in members if not claim.consumer_uid}
        first = min(unattached.intersection(attach.claim_keys()), default=None) if attach else None
        for claim in members:
            status, summary = claim.status, "attached"
            if not (claim.holds and claim.node == node):
                status = statuses.placed(status, node, self.store.classes[claim.class_name].resource, self.now)
                summary = "moved" if claim.holds else "bound"
            if attach and claim.key == first:
                status = statuses.attached(status, attach)
            if status is not claim.status:
                self.hold(claim, status, summary)

    def hold(self, claim: Claim, status: ClaimStatus, summary: str) -> None:
        """If another write has to come first, it books the units, so that the claim keeps its turn."""
        if not claim.protected and not claim.deleted:
            self.protect(claim).booking = status
        elif not self.store.is_recorded(claim):
            self.record(claim).booking = status
        else:
            self.set_status(claim, status, summary)

    def with_inherited_rejections(self, claim: Claim) -> Claim:
        """A new template claim avoids the nodes that refused its controller's last pod."""
        inherited = claim.origin and self.store.rejections_by_controller.get(claim.origin.controller_uid)
        if not inherited or claim.status.counts:
            return claim
        return replace(claim, status=replace(claim.status, rejected_nodes=inherited))
