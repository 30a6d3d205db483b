"""A fleet in a cluster that is in on-demand mode, with its reservations, shares and unmodified pods."""

from collections import Counter
from contextlib import ExitStack

from lab import objects
from lab.api import Api, ApiError, Object, Objects
from lab.binder import USER
from lab.control_plane import ControlPlane
from lab.fleet import Fleet
from lab.waiting import eventually, wait_for

# Files that install with the same variables share one recording.
VARIABLES = {"binder_raw_resource_names": "on-demand"}
FLAG = "--gpu-raw-resource-names=on-demand"

RESERVATION_LABEL = "gpu.cozystack.io/reservation"
NO_RESERVATION = {RESERVATION_LABEL: "none"}
SPOT = {"priorityClassName": "gpuhold-spot"}
# Laid over a stored pod's spec, it takes the priority away.
NO_PRIORITY = dict.fromkeys(["priorityClassName", "priority", "preemptionPolicy"])
BILLING = "gpu.cozystack.io/billing"


class OnDemandFleet(Fleet):
    """It also has a second namespace, `rival`. It is ready when the API server sends its pods to the webhook."""

    def __init__(
        self, api: Api, name: str, nodes: dict[str, int], kubelets: ExitStack | None = None, **class_spec: object
    ) -> None:
        super().__init__(api, name, nodes, kubelets, **class_spec)
        self.rival = f"{name}-rival"
        self.free_share, self.spot_share = (f"gpuhold.{kind}.{name}.{self.resource}" for kind in ("free", "spot"))
        api.create(objects.namespace(self.rival))
        wait_for_the_webhook(api, self.resource, self.rival)

    def held_share(self, reservation: str, namespace: str | None = None) -> str:
        return f"gpuhold.held.{namespace or self.name}.{reservation}.{self.resource}"

    def pod(self, name: str, units: int = 1, **more: object) -> Object:
        """The body of a pod that only asks for GPUs."""
        return objects.pod(name, {self.resource: units}, **{"namespace": self.name} | more)

    def reservation(self, name: str, count: int, replicas: int, **more: object) -> Object:
        """The body of a reservation that waits for its turn."""
        return objects.gpu_reservation(name, self.name, count, replicas, wait=True, **{"namespace": self.name} | more)

    def reserve(self, name: str, count: int, replicas: int, **spec: object) -> None:
        self.api.create(self.reservation(name, count, replicas, **spec))
        self.wait_share(self.held_share(name), count * replicas)

    def blocks(self, reservation: str, namespace: str | None = None) -> Objects:
        return self.api.list("GPUClaim", namespace or self.name, labels=f"{RESERVATION_LABEL}={reservation}")

    def share(self, name: str) -> dict[str, int]:
        """By the short name of each node that has it."""
        nodes = self.api.list("Node", labels=f"fleet={self.name}")
        offered = {node["metadata"]["labels"]["slot"]: node["status"]["allocatable"] for node in nodes}
        return {node: int(amounts[name]) for node, amounts in offered.items() if name in amounts}

    def wait_share(self, name: str, units: int) -> None:
        wait_for(lambda: sum(self.share(name).values()) == units, f"{units} of {name}")

    def run(self, body: Object) -> Object:
        metadata = self.api.create(body)["metadata"]
        return self.api.wait_for_phase("Pod", metadata["name"], "Running", metadata["namespace"])

    def wait_all_running(self, count: int, namespace: str | None = None) -> Objects:
        """The namespace's pods, once there are this many and all of them run."""

        def running() -> Objects:
            pods = self.api.list("Pod", namespace or self.name)
            assert Counter(pod["status"]["phase"] for pod in pods) == {"Running": count}
            return pods

        return eventually(running)

    def wait_unschedulable(self, name: str, namespace: str | None = None) -> str:
        """Returns the scheduler's message."""

        def refused(pod: Object) -> bool:
            return objects.condition(pod, "PodScheduled")["reason"] == "Unschedulable"

        found = self.api.wait_for("Pod", name, refused, namespace or self.name)
        return str(objects.condition(found, "PodScheduled")["message"])

    def finish(self, pod: Object) -> None:
        metadata = pod["metadata"]
        node = pod["spec"]["nodeName"].removeprefix(f"{self.name}-")
        self.kubelets[node].finish(metadata["name"], metadata["namespace"])

    def final_records(self) -> Objects:
        """The usage records, once no claim is left that could add one."""
        wait_for(lambda: not self.api.list("GPUClaim", self.name), "the last claim to go")
        return self.records()


def wait_for_the_webhook(api: Api, resource: str, namespace: str) -> None:
    """The binder adds a new class's resource to the webhook's match condition, and the API server then loads that."""

    def gets_a_share() -> bool:
        try:
            return bool(shares_of(api.dry_run(objects.pod("probe", {resource: 1}, namespace=namespace))))
        except ApiError:
            return False

    wait_for(gets_a_share, f"the webhook to see pods that ask for {resource}")


def shares_of(pod: Object) -> dict[str, int]:
    containers = pod["spec"].get("initContainers", []) + pod["spec"]["containers"]
    limits = (limit for each in containers for limit in each["resources"].get("limits", {}).items())
    return {name: int(amount) for name, amount in limits if name.startswith("gpuhold.")}


def is_gated(pod: Object) -> bool:
    return {"name": "gpu.cozystack.io/claims"} in pod["spec"].get("schedulingGates", [])


def pods_deleted_by_the_binder(plane: ControlPlane, namespace: str) -> list[str]:
    targets = (write["objectRef"] for write in plane.writes(USER) if write["verb"] == "delete")
    return [each["name"] for each in targets if (each["resource"], each.get("namespace")) == ("pods", namespace)]
