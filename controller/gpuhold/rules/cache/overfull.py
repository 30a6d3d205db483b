"""Which holds give way on a node that has promised more than it has."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime

from gpuhold.api.claims import Claim
from gpuhold.api.meta import EPOCH
from gpuhold.rules.cache.sets import find_set
from gpuhold.rules.cache.view import View


def crowded_out(view: View, claims: Iterable[Claim], available: Mapping[str, int]) -> list[Claim]:
    """Running claims stay. The others stay by set, longest held first, as far as the available units go."""
    left = Counter(available)
    idle_sets: dict[str, list[Claim]] = {}
    for claim in claims:
        if _is_leaving(view, claim):
            continue
        if view.is_running(claim):
            left[claim.resource] -= claim.count
        else:
            idle_sets.setdefault(find_set(view, claim.ref).claims[0].key, []).append(claim)
    losers = []
    for members in sorted(idle_sets.values(), key=lambda members: max(map(_seniority, members))):
        needed = units_by_resource(members)
        misfits = [claim for claim in members if needed[claim.resource] > left[claim.resource]]
        losers += misfits
        if not misfits:
            left.subtract(needed)
    return losers


def units_by_resource(claims: Iterable[Claim]) -> defaultdict[str, int]:
    units: defaultdict[str, int] = defaultdict(int)
    for claim in claims:
        units[claim.resource] += claim.count
    return units


def _is_leaving(view: View, claim: Claim) -> bool:
    booking = view.bookings.get(claim.key)
    if booking is None:
        return claim.deleted is not None and not view.is_in_use(claim)
    return not booking.holds or (booking.node_name, booking.resource_name) != (claim.node, claim.resource)


def _seniority(claim: Claim) -> tuple[datetime, datetime, str]:
    return claim.status.held_since or EPOCH, claim.created, claim.key
