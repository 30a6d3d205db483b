"""The units of all claims by namespace, class and phase, kept so that the metrics need not read every claim."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

from gpuhold.api.claims import Claim
from gpuhold.rules.cache.ledger import add


class ClaimGroup(NamedTuple):
    namespace: str
    class_name: str
    usage_type: str
    holds: bool
    lost: bool
    in_use: bool


def group_of(claim: Claim, *, in_use: bool) -> ClaimGroup:
    return ClaimGroup(claim.namespace, claim.class_name, claim.usage_type, claim.holds, claim.lost, in_use)


class ReadOnlyClaimTotals(Protocol):
    @property
    def units(self) -> Mapping[ClaimGroup, int]: ...
    @property
    def blocks(self) -> Mapping[str, Claim]: ...
    @property
    def waiting(self) -> Mapping[str, Claim]: ...


class ClaimTotals:
    """Unlike the ledger, it counts claims as they are stored, without the writes in flight."""

    def __init__(self) -> None:
        self.units: dict[ClaimGroup, int] = {}
        # They are in no group, because their reservation and its pods decide how they count.
        self.blocks: dict[str, Claim] = {}
        self.waiting: dict[str, Claim] = {}

    def add(self, claim: Claim) -> None:
        self._count(claim, +1)
        if claim.reservation:
            self.blocks[claim.key] = claim
        if claim.waiting:
            self.waiting[claim.key] = claim

    def remove(self, claim: Claim) -> None:
        self._count(claim, -1)
        self.blocks.pop(claim.key, None)
        self.waiting.pop(claim.key, None)

    def _count(self, claim: Claim, sign: int) -> None:
        if not claim.reservation:
            add(self.units, group_of(claim, in_use=bool(claim.consumer_uid)), sign * claim.count)
