"""What a measurement finds in the cluster: copies of objects that the API server and the binder have made."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from bench import models
from bench.models import CLASS, FREE_SHARE, GPUS_PER_NODE, node_name, tenant
from bench.scenery import copy
from gpuhold.api.lifetimes import time_text
from gpuhold.api.names import BATCH_ANNOTATION, RESERVATION_LABEL
from lab import objects
from lab.api import Api, Object

# A namespace, and its budget, which allows nothing.
CAPPED = "capped"
# The names of the namespaces that have a budget each, and of those budgets, begin with this.
OWN_BUDGET = "own-budget-"
# In days from now. Every lease ends before the first booking starts.
_FIRST_END, _FIRST_START = 1, 30


class Size(NamedTuple):
    nodes: int
    # Claims of one GPU, which have no end or each an end of its own.
    bound: int = 0
    leases: int = 0
    # Claims that wait.
    over_budget: int = 0
    too_large: int = 0
    # Active ones of one GPU, and later ones of a whole node.
    reservations: int = 0
    bookings: int = 0
    # Namespaces with a budget each. If there are any, the bound claims and active reservations are in them.
    budgets: int = 0

    def namespace(self, number: int) -> str:
        return f"{OWN_BUDGET}{number % self.budgets}" if self.budgets else tenant(number)


def held_claim(number: int) -> str:
    return f"held-{number}"


class Originals:
    """One of each, made through the API server and settled by a running binder."""

    def __init__(self, api: Api) -> None:
        name, namespace = node_name(0), tenant(0)

        def settled(body: Object, phase: str) -> Object:
            metadata = api.create(body)["metadata"]
            return api.wait_for_phase(body["kind"], metadata["name"], phase, metadata["namespace"])

        api.create(models.node(name))
        self._node = api.wait_for("Node", name, lambda found: found["status"]["allocatable"][FREE_SHARE])
        api.create({"apiVersion": objects.API_VERSION, "kind": "GPUNode", "metadata": {"name": name}})
        api.patch_status("GPUNode", name, models.host_report())
        self._gpu_node = api.wait_for("GPUNode", name, lambda found: found["status"]["conditions"])
        api.create(models.web_pod("web", nodeName=name))
        self._pod = api.patch_status("Pod", "web", models.running())
        self._namespace, self._budget = api.get("Namespace", namespace), api.get("GPUBudget", "open")

        later = {"namespace": namespace, "wait": True, "startAt": _in(_FIRST_START), "duration": "1d"}
        self._booking = settled(objects.gpu_reservation("booking", CLASS, GPUS_PER_NODE, **later), "Scheduled")
        api.delete("GPUReservation", "booking", namespace)
        api.wait_gone("GPUReservation", "booking", namespace)

        queued = {"namespace": namespace, "wait": True}
        self._reservation = settled(objects.gpu_reservation("team", CLASS, **queued), "Active")
        (self._block,) = api.list("GPUClaim", namespace)
        self._bound = settled(objects.gpu_claim("bound", CLASS, namespace=namespace), "Bound")
        self._lease = settled(objects.gpu_claim("lease", CLASS, namespace=namespace, endAt=_in(_FIRST_END)), "Bound")
        self._over_budget = settled(objects.gpu_claim("over-budget", CLASS, namespace=CAPPED, wait=True), "Pending")
        self._too_large = settled(objects.gpu_claim("too-large", CLASS, GPUS_PER_NODE, **queued), "Pending")

    def copies(self, size: Size) -> dict[str, list[Object]]:
        """By kind. Holds are spread evenly, so the claims that want a whole node wait for capacity."""
        reservations = [self._reservation_copy(size, n) for n in range(size.reservations)]
        namespaces = [self._namespace_with_budget(n) for n in range(size.budgets)]
        return {
            "Namespace": [namespace for namespace, _ in namespaces],
            "GPUBudget": [budget for _, budget in namespaces],
            "Node": [copy(self._node, node_name(n)) for n in range(size.nodes)],
            "GPUNode": [copy(self._gpu_node, node_name(n)) for n in range(size.nodes)],
            "GPUReservation": [*reservations, *map(self._booking_copy, range(size.bookings))],
            "GPUClaim": [
                *(self._block_of(each, node_name(n % size.nodes)) for n, each in enumerate(reservations)),
                *self._claims(size),
            ],
        }

    def web_pods(self, count: int) -> Iterator[Object]:
        return (copy(self._pod, f"web-{n}", tenant(n)) for n in range(count))

    def _namespace_with_budget(self, number: int) -> tuple[Object, Object]:
        name = f"{OWN_BUDGET}{number}"
        namespace, labels = copy(self._namespace, name), {"plan": "own", "kubernetes.io/metadata.name": name}
        namespace["metadata"]["labels"] = labels
        spec = objects.gpu_budget(name, {"total": 100}, labels)["spec"]
        return namespace, copy(self._budget, name, used={"total": 0}) | {"spec": spec}

    def _claims(self, size: Size) -> Iterator[Object]:
        for n in range(size.bound):
            yield copy(self._bound, held_claim(n), size.namespace(n), nodeName=node_name(n % size.nodes))
        for n in range(size.leases):
            end, node = _in(_FIRST_END, minutes=n), node_name(n % size.nodes)
            lease = copy(self._lease, f"lease-{n}", tenant(n), nodeName=node, grantedUntil=end, expiresAt=end)
            yield lease | {"spec": lease["spec"] | {"endAt": end}}
        yield from (copy(self._over_budget, f"over-budget-{n}") for n in range(size.over_budget))
        yield from (copy(self._too_large, f"too-large-{n}", tenant(n)) for n in range(size.too_large))

    def _reservation_copy(self, size: Size, number: int) -> Object:
        return copy(self._reservation, f"team-{number}", size.namespace(number))

    def _block_of(self, reservation: Object, node: str) -> Object:
        owner = reservation["metadata"]
        block = copy(self._block, f"{owner['name']}-block", owner["namespace"], nodeName=node)
        block["metadata"]["labels"] = {RESERVATION_LABEL: owner["name"]}
        block["metadata"]["annotations"] = {BATCH_ANNOTATION: f"{owner['uid']}/1"}
        return block

    def _booking_copy(self, number: int) -> Object:
        start, end = (_in(days, minutes=number) for days in (_FIRST_START, _FIRST_START + 1))
        status = {"bookedNodes": [{"nodeName": node_name(number), "blocks": 1}], "grantedUntil": end, "expiresAt": end}
        booking = copy(self._booking, f"booking-{number}", tenant(number), **status)
        return booking | {"spec": booking["spec"] | {"startAt": start}}


_NOW = datetime.now(UTC)


def _in(days: int, minutes: int = 0) -> str:
    return time_text(_NOW + timedelta(days=days, minutes=minutes))
