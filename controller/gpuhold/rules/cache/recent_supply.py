"""Existing holds are checked against the most that a node served in the last grace period.

So a brief dip, as when a device plugin restarts, moves nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from gpuhold.api.claims import Claim
from gpuhold.api.names import Reason
from gpuhold.rules.cache.view import View


class Drop(NamedTuple):
    served_before: int
    grace_ends: datetime


@dataclass(slots=True)
class RecentSupply:
    """One resource name on one node."""

    served: int
    highest: int
    drops: list[Drop] = field(default_factory=list)
    # True while the node is overfull because it lost units, and not because a raw pod came.
    shrunk: bool = False

    def observe(self, served: int, taken: int, now: datetime, grace: timedelta) -> None:
        if served < self.served:
            self.drops.append(Drop(self.served, now + grace))
        self.served = served
        self.drops = [drop for drop in self.drops if drop.grace_ends > now and drop.served_before > served]
        highest = max((drop.served_before for drop in self.drops), default=served)
        self.shrunk = (self.shrunk or highest < self.highest) and taken > highest
        self.highest = highest


def first_seen(view: View, node: str, resource: str, claims: Sequence[Claim]) -> RecentSupply:
    """Guesses what the node served before, so that a binder that starts during a dip waits a whole grace period."""
    served, account = view.supply.served(node, resource), view.ledger.account(node, resource)
    taken = account.held + account.raw
    if served < account.held:
        before = taken
    elif any(claim.waits_for(Reason.DISPLACED) for claim in claims):
        before = served
    else:
        before = max(served, min(taken, view.supply.installed(node).get(resource, 0)))
    return RecentSupply(before, before)
