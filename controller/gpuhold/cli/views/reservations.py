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
from gpuhold.rules.cache.view import View

_STYLES = {ReservationPhase.PENDING: "yellow", ReservationPhase.ACTIVE: "green"}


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
    headers = ("NAMESPACE", "NAME", "CLASS", "COUNT", "BLOCKS", "PHASE", "HELD", "USED", "WAITING", "AGE")
    first = 0 if with_namespace else 1
    rows: list[tuple[Cell, ...]] = []
    for each in reservations:
        status, reason = each.status, Text(each.waiting.reason, "yellow") if each.waiting else None
        order = (each.namespace, each.name, each.class_name, each.count, f"{status.replicas}/{each.replicas}")
        state = (phase_of(each), status.held_units, status.used_units, reason, age(now - each.created))
        rows.append((*order, *state)[first:])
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
    }


def phase_of(reservation: Reservation) -> Text:
    phase = reservation.status.phase or ReservationPhase.PENDING
    return Text(phase.value + (",Releasing" if reservation.deleted else ""), _STYLES[phase])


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
