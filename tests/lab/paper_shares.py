"""A paper cluster whose pods pass the real webhooks, and on which a test plays scheduler and kubelet by hand."""

from collections import Counter
from datetime import timedelta

from gpuhold.admission.gpu_pods import admit_gpu_pod
from gpuhold.admission.pods import admit_pod
from gpuhold.admission.review import Admitted, Request, User
from gpuhold.api import names
from gpuhold.api.shares import PREFIX, free_share, held_share
from lab import objects
from lab.api import Object
from lab.objects import RESOURCE
from lab.paper_cluster import PaperCluster, stamp

FREE = free_share("l40s", RESOURCE)


def held(reservation: str, namespace: str = "default") -> str:
    return held_share(f"{namespace}/{reservation}", RESOURCE)


def on_demand_cluster(*bodies: Object, nodes: int = 2, size: int = 4, **config: object) -> "SharesCluster":
    """Nodes n0, n1 and so on, each with a zone of the same name, and the class l40s unless `bodies` has a class."""
    cluster = SharesCluster(**{"raw_requests": names.ON_DEMAND} | config)
    cluster.add(*(objects.node(f"n{number}", size, labels={"zone": f"n{number}"}) for number in range(nodes)))
    if not any(body["kind"] == "GPUClass" for body in bodies):
        cluster.add(objects.gpu_class("l40s"))
    cluster.add(*bodies)
    cluster.pass_time(5)
    return cluster


def through_pod_webhooks(cluster: PaperCluster, body: Object) -> Admitted:
    """In the order of the webhook configuration."""
    warnings: tuple[str, ...] = ()
    for webhook, is_labelled in ((admit_pod, True), (admit_gpu_pod, False)):
        if (names.REFERENCE_LABEL in body["metadata"].get("labels", {})) is is_labelled:
            request = Request(body, "CREATE", body["metadata"]["namespace"], User("tenant"), now=cluster.now)
            body, more, _ = webhook(cluster.view, cluster.config, request)
            warnings += more
    return Admitted(body, warnings)


class SharesCluster(PaperCluster):
    def pass_time(self, seconds: float = 3) -> list:
        return self.wait(timedelta(seconds=seconds))

    def admit(self, body: Object) -> Admitted:
        return through_pod_webhooks(self, body)

    def submit(self, name: str, units: int = 1, **fields: object) -> None:
        """An unmodified pod."""
        self.add(self.admit(objects.pod(name, {RESOURCE: units}, **fields)).object)

    def schedule(self, pod: str, node: str) -> None:
        assert not self.is_gated(pod)
        scheduled = {"type": "PodScheduled", "status": "True", "lastTransitionTime": stamp(self.now)}
        self.patch("Pod", pod, {"spec": {"nodeName": node}, "status": {"phase": "Running", "conditions": [scheduled]}})

    def launch(self, name: str, node: str, units: int = 1, **fields: object) -> None:
        self.submit(name, units, **fields)
        self.pass_time()
        self.schedule(f"{fields.get('namespace', 'default')}/{name}", node)
        self.pass_time()

    def finish(self, pod: str) -> None:
        ended = {"name": "main", "state": {"terminated": {"finishedAt": stamp(self.now)}}}
        self.patch("Pod", pod, {"status": {"phase": "Succeeded", "containerStatuses": [ended]}})

    def remove(self, pod: str) -> None:
        """As when kubelet has let go of a deleted pod."""
        self.patch("Pod", pod, {"metadata": {"deletionTimestamp": stamp(self.now), "deletionGracePeriodSeconds": 0}})

    def scale(self, reservation: str, replicas: int) -> None:
        self.patch("GPUReservation", reservation, {"spec": {"replicas": replicas}})

    def is_gated(self, pod: str) -> bool:
        return bool(self.find("Pod", pod)["spec"].get("schedulingGates"))

    def shares(self, node: str) -> dict[str, int]:
        status = self.find("Node", node)["status"]
        found = {name: int(units) for name, units in status["allocatable"].items() if name.startswith(PREFIX)}
        assert found == {name: int(units) for name, units in status["capacity"].items() if name.startswith(PREFIX)}
        return found

    def blocks(self, reservation: str) -> Counter[str]:
        """How many of its blocks each node holds."""
        labelled = (
            each
            for each in self.all("GPUClaim")
            if each["metadata"].get("labels", {}).get(names.RESERVATION_LABEL) == reservation
        )
        statuses = (each.get("status", {}) for each in labelled)
        return Counter(each["nodeName"] for each in statuses if each.get("phase") == "Bound")

    def state(self, reservation: str) -> str:
        """`Phase` or `Phase:Reason`."""
        found = self.find("GPUReservation", reservation)
        return ":".join(filter(None, [found["status"]["phase"], objects.condition(found, "Waiting").get("reason")]))
