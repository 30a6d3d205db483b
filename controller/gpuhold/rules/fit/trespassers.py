"""Pods that have landed where their share had no room for them, because the scheduler saw an older value."""

from datetime import datetime

from gpuhold.api import names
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
    """A pod from before a new install or a restore stays, unless it is on held units."""
    account = view.ledger.account(pod.node, share.resource)
    is_overfull = account.held + account.raw > installed_units(view, pod.node, share.resource)
    is_in_the_way = is_overfull and account.held and view.supply.served(pod.node, share.resource)
    if _is_inherited(view, pod, share) and not is_in_the_way:
        return None
    return sum(each.count for each in view.claims_on(pod.node) if each.reservation == share.reservation)


def _is_inherited(view: View, pod: Pod, share: Share) -> bool:
    """The GPUSettings are as old as the installation."""
    reservation = view.reservations.get(share.reservation)
    settings = None if reservation and reservation.from_backup else view.settings.get(names.SETTINGS_NAME)
    return all((pod.scheduled_at or EPOCH) < each.created for each in (reservation, settings) if each)


def _are_alike(one: Share, other: Share) -> bool:
    """A reservation's blocks serve its pods under an old resource name too."""
    return (
        not one.spot
        and one.reservation == other.reservation
        and bool(one.reservation or one.resource == other.resource)
    )


def _seniority(pod: Pod) -> tuple[bool, datetime, datetime, str]:
    return pod.awaits_billing, pod.scheduled_at or EPOCH, pod.created, pod.key
