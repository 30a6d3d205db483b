"""A reservation as a row and as JSON, and what it holds and runs on each node."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from rich.text import Text

from gpuhold.api.pods import Pod
from gpuhold.api.reservations import Reservation, ReservationPhase
from gpuhold.api.shares import parse_share
from gpuhold.cli.output import Cell, Table, some
from gpuhold.cli.views.claims import age, workload_of
from gpuhold.cli.views.lifetimes import end_of, ends_summary, stamp_or_none
from gpuhold.rules.cache.view import View

_STYLES = {
    ReservationPhase.PENDING: "yellow",
    ReservationPhase.SCHEDULED: "cyan",
    ReservationPhase.ACTIVE: "green",
    ReservationPhase.EXPIRED: "dim",
}


class Holding(NamedTuple):
    """One reservation on one node, in units."""

    node: str
    held: int
    # The part of that which stays, and so takes new pods.
    offered: int
    used: int
    users: list[Pod]

    @property
    def room(self) -> int:
        return max(self.offered - self.used, 0)

    def summary(self) -> dict[str, Any]:
        users = [workload_of(pod) for pod in self.users]
        return {"nodeName": self.node, "heldUnits": self.held, "usedUnits": self.used, "usedBy": users}


def reservations_table(reservations: Sequence[Reservation], now: datetime, *, with_namespace: bool) -> Table:
    headers = ["NAMESPACE", "NAME", "CLASS", "COUNT", "BLOCKS", "PHASE", "HELD", "USED", "WAITING", "AGE"]
    first = 0 if with_namespace else 1
    if has_times := any(each.lifetime.start_at or end_of(each) for each in reservations):
        headers += ("STARTS", "ENDS")
    rows: list[tuple[Cell, ...]] = []
    for each in reservations:
        status, reason = each.status, Text(each.waiting.reason, "yellow") if each.waiting else None
        blocks = f"{status.replicas or each.booked_blocks}/{each.replicas}"
        order = (each.namespace, each.name, each.class_name, each.count, blocks)
        state = (phase_of(each), status.held_units, status.used_units, reason, age(now - each.created))
        times = map(stamp_or_none, (each.lifetime.start_at, end_of(each)) if has_times else ())
        rows.append((*order, *state, *times)[first:])
    return Table(headers[first:], rows)


def summary(reservation: Reservation) -> dict[str, Any]:
    status, waiting = reservation.status, reservation.waiting
    return {
        "namespace": reservation.namespace,
        "name": reservation.name,
        "className": reservation.class_name,
        "count": reservation.count,
        "replicas": reservation.replicas,
        "phase": status.phase or ReservationPhase.PENDING,
        "releasing": reservation.deleted is not None,
        "heldReplicas": status.replicas,
        "heldUnits": status.held_units,
        "usedUnits": status.used_units,
        "waiting": {"reason": waiting.reason, "message": waiting.message} if waiting else None,
        "bookedReplicas": reservation.booked_blocks,
        "startAt": reservation.lifetime.start_at,
        **ends_summary(reservation),
    }


def phase_of(reservation: Reservation) -> Text:
    phase = reservation.status.phase or ReservationPhase.PENDING
    is_expiring = reservation.status.ended_at and phase is not ReservationPhase.EXPIRED
    return Text(
        phase.value + (",Releasing" if reservation.deleted else ",Expiring" if is_expiring else ""), _STYLES[phase]
    )


def draws_of(pod: Pod) -> dict[str, int]:
    """By reservation key: the units that the pod asks of it."""
    return {key: units for share, units in pod.shares.items() if (key := parse_share(share).reservation)}


def pods_of(view: View, key: str) -> list[Pod]:
    """The reservation's unfinished pods, oldest first."""
    pods = (view.pods[each] for each in view.carriers.of_reservation[key])
    return sorted((pod for pod in pods if not pod.finished), key=lambda pod: (pod.created, pod.key))


def holdings_of(view: View, key: str) -> list[Holding]:
    held: Counter[str] = Counter()
    offered: Counter[str] = Counter()
    users: dict[str, list[Pod]] = {}
    for block in view.blocks_of(key):
        if block.holds and not view.is_tentative(block):
            held[block.node] += block.count
            offered[block.node] += 0 if block.deleted else block.count
    for pod in pods_of(view, key):
        if place := view.carriers.places.get(pod.key):
            users.setdefault(place, []).append(pod)
    return [
        Holding(node, held[node], offered[node], view.carriers.drawn(node, key), users.get(node, []))
        for node in sorted({*held, *users})
    ]


def user_names(pods: Iterable[Pod]) -> str:
    return some(map(workload_of, pods))


def scale_command(reservation: Reservation, replicas: int) -> str:
    return f"'kubectl scale gpureservation {reservation.name} -n {reservation.namespace} --replicas={replicas}'"
