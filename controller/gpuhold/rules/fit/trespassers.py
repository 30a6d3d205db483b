"""Pods that have landed where their share had no room for them, because the scheduler saw an older value."""

from datetime import datetime

from gpuhold.api.meta import EPOCH
from gpuhold.api.pods import Pod
from gpuhold.api.shares import Share, parse_share
from gpuhold.rules.cache.view import View


def is_trespassing(view: View, pod: Pod) -> bool:
    """Of the pods that are too many, those that came last."""
    for name in () if pod.is_spot else pod.shares:
        share = parse_share(name)
        room = _room_in_blocks(view, pod, share) if share.reservation else _room_beside_holds(view, pod, share)
        if room is None:
            continue
        for other in sorted((each for each in view.carriers_on(pod.node) if not each.deleted), key=_seniority):
            room -= sum(units for each, units in other.shares.items() if _are_alike(parse_share(each), share))
            if other.key == pod.key and room < 0:
                return True
    return False


def installed_units(view: View, node: str, resource: str) -> int:
    """A card that has failed under a pod does not make that pod one too many."""
    return max(view.supply.served(node, resource), view.supply.installed(node).get(resource, 0))


def _room_beside_holds(view: View, pod: Pod, share: Share) -> int | None:
    """None if the pod stays in any case."""
    if not pod.awaits_billing or not view.supply.served(pod.node, share.resource):
        return None
    holds = (each for each in view.claims_on(pod.node) if each.holds and not each.on_demand)
    held = sum(each.count for each in holds if each.resource == share.resource)
    return installed_units(view, pod.node, share.resource) - held if held else None


def _room_in_blocks(view: View, pod: Pod, share: Share) -> int | None:
    """A pod that is older than its reservation, as after a new install, stays unless it is on held units."""
    reservation, account = view.reservations.get(share.reservation), view.ledger.account(pod.node, share.resource)
    is_of_this_one = reservation is not None and reservation.created <= (pod.scheduled_at or EPOCH)
    is_overfull = account.held + account.raw > installed_units(view, pod.node, share.resource)
    if not (is_of_this_one or (is_overfull and account.held and view.supply.served(pod.node, share.resource))):
        return None
    return sum(each.count for each in view.claims_on(pod.node) if each.reservation == share.reservation)


def _are_alike(one: Share, other: Share) -> bool:
    """A reservation's blocks serve its pods under an old resource name too."""
    return (
        not one.spot
        and one.reservation == other.reservation
        and bool(one.reservation or one.resource == other.resource)
    )


def _seniority(pod: Pod) -> tuple[bool, datetime, datetime, str]:
    return pod.awaits_billing, pod.scheduled_at or EPOCH, pod.created, pod.key
