"""Why a pod that draws on a reservation has not started.

The scheduler says "Insufficient gpuhold.held..." of every node where the reservation has no room, also of those where
it holds nothing. So that is the cause only if no node is left.
"""

from collections.abc import Sequence
from datetime import datetime
from math import ceil

from gpuhold.api import kinds, names
from gpuhold.api.names import Reason
from gpuhold.api.pods import Pod
from gpuhold.api.reservations import Reservation
from gpuhold.api.shares import parse_share
from gpuhold.cli.output import plural, some, stamp
from gpuhold.cli.views.claims import workload_of
from gpuhold.cli.views.classes import largest_order
from gpuhold.cli.views.lifetimes import has_expired
from gpuhold.cli.views.occupancy import binder_config
from gpuhold.cli.views.reservations import Holding, draws_of, pods_of, scale_command, user_names
from gpuhold.cli.views.stops import STOPS, stop_fixes, stop_of
from gpuhold.cli.views.waiters import (
    ASK_DOCTOR,
    PREEMPTING,
    UNANSWERED,
    UNSCHEDULABLE,
    WAIT_FOR_THEM,
    Waiter,
    other_gate_fix,
    preempting,
    scheduler_says,
)
from gpuhold.rules.cache.view import Availability, View
from gpuhold.rules.fit.blocks import check_blocks, place_blocks
from gpuhold.rules.fit.order_checks import Failure

FULL = "ReservationFull"
EMPTY = "ReservationEmpty"
GONE = "ReservationGone"
SCHEDULED = "ReservationScheduled"


def waiter_on(view: View, pod: Pod, key: str, holdings: Sequence[Holding]) -> Waiter | None:
    """None also while the scheduler has yet to answer for a pod that fits."""
    if pod.node or pod.finished or pod.deleted:
        return None
    name, title, units = workload_of(pod), f"reservation {key.partition('/')[2]}", draws_of(pod)[key]
    reservation = view.reservations.get(key)
    if reservation.deleted if reservation else view.availability(kinds.RESERVATION) is not Availability.UNREADABLE:
        return Waiter(name, GONE, f"{title} has been deleted")
    if reservation and has_expired(reservation):
        return Waiter(name, GONE, f"{title} has expired")
    if stop := stop_of(view, pod.namespace):
        return Waiter(name, stop.reason.value, stop.message)
    if gates := pod.other_gates:
        return Waiter(name, Reason.OTHER_GATE.value, f"it has the scheduling gate {some(gates)}")
    offered = sum(each.offered for each in holdings)
    if not offered and reservation and (start := reservation.lifetime.start_at) and reservation.booked_blocks:
        return Waiter(name, SCHEDULED, f"{title} starts at {stamp(start)}")
    if not offered:
        return Waiter(name, EMPTY, f"{title} holds no GPUs")
    # Its own units count as used on the node that its volume is being made for.
    place = view.carriers.places.get(pod.key)
    with_room = [each.node for each in holdings if each.room >= units or each.node == place]
    if not with_room:
        users = user_names(user for each in holdings for user in each.users)
        if free := sum(each.room for each in holdings):
            problem = f"has {plural(free, 'unit')} free, but not {units} on one node; the rest is used by {users}"
        else:
            problem = f"is full: it holds {plural(offered, 'unit')}, used by {users}"
        return Waiter(name, FULL, f"{title} {problem}")
    if pod.nominated_node or not pod.unschedulable:
        return preempting(name, pod)
    room = f"{title} has room on {some(with_room)}"
    if all(_lacks_share(view, node, key) for node in with_room):
        return Waiter(name, UNANSWERED, f"{room}, but the Node lacks its share")
    return Waiter(name, UNSCHEDULABLE, f"{room}, but the scheduler refuses the pod: {scheduler_says(pod)}")


def draw_fixes(view: View, pod: Pod, waiter: Waiter, key: str, holdings: Sequence[Holding], now: datetime) -> list[str]:
    """For what is the pod's own trouble. A reservation that waits has fixes of its own."""
    reservation, units = view.reservations.get(key), draws_of(pod)[key]
    if waiter.reason == GONE:
        return [f"create {waiter.name} again; the binder deletes its pod, so that a controller does that by itself"]
    if waiter.reason == Reason.OTHER_GATE:
        return [other_gate_fix(waiter)]
    if waiter.reason in STOPS:
        return stop_fixes(view, pod.namespace, now)
    if waiter.reason == SCHEDULED:
        return ["wait: it starts by itself once the reservation has"]
    if waiter.reason == PREEMPTING:
        return [WAIT_FOR_THEM]
    if waiter.reason == UNANSWERED:
        return [ASK_DOCTOR]
    if waiter.reason == UNSCHEDULABLE:
        return [f"create {waiter.name} again without what the scheduler refuses, or make room for it on such a node"]
    queue = (each for each in pods_of(view, key) if not (each.node or each.deleted or each.constraints.gates))
    ahead = [draws_of(each)[key] for each in queue if (each.created, each.key) < (pod.created, pod.key)]
    fixes = []
    if leavers := _fewest_to_stop(holdings, key, units):
        turn = f"; {plural(len(ahead), 'older pod')} may start first" if ahead else ""
        fixes.append(f"stop {user_names(leavers)}{turn}")
    if reservation and not reservation.waiting and reservation.status.replicas >= reservation.replicas:
        more = ceil((len(ahead) + 1) / max(reservation.count // max([units, *ahead]), 1))
        command = scale_command(reservation, reservation.replicas + more)
        fixes.append(f"add {plural(more, 'block')}: run {command}{_caveat(view, reservation, more, now)}")
    # Tenants may not read the settings.
    if view.cluster_settings.is_on_demand or not view.settings:
        where = "" if view.settings else "if this cluster sells GPUs on demand, "
        label = f"{names.RESERVATION_LABEL}={names.NO_RESERVATION}"
        fixes.append(f"{where}create {waiter.name} again with the label {label}, to pay for it on demand")
    return fixes


def _caveat(view: View, reservation: Reservation, blocks: int, now: datetime) -> str:
    """What would keep so many more blocks from being held at once. A tenant sees only the class's figures."""
    no_room = "; the class has no room for that now, so it waits too"
    if view.nodes:
        if failure := check_blocks(view, binder_config(view), reservation, blocks):
            return f"; that waits too, since {failure.refusal.message}"
        return no_room if isinstance(place_blocks(view, reservation, blocks, now), Failure) else ""
    gpu_class = view.classes.get(reservation.class_name)
    largest, free = (largest_order(gpu_class) or 0, gpu_class.status.free or 0) if gpu_class else (0, 0)
    return no_room if largest < reservation.count or free < blocks * reservation.count else ", if your budget allows"


def _lacks_share(view: View, name: str, key: str) -> bool:
    node = view.nodes.get(name)
    return node is not None and all(parse_share(share).reservation != key for share in node.shares)


def _fewest_to_stop(holdings: Sequence[Holding], key: str, units: int) -> list[Pod]:
    """Pods on one node whose end leaves room for so many units."""
    choices = []
    for holding in holdings:
        short, leavers = holding.used + units - holding.offered, []
        for pod in sorted(holding.users, key=lambda each: -draws_of(each)[key]):
            if short > 0:
                leavers.append(pod)
                short -= draws_of(pod)[key]
        if short <= 0:
            choices.append(leavers)
    return min(choices, key=len, default=[])
