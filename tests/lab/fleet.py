"""One test's corner of a shared cluster: a class, a resource name, a namespace and nodes, all named after one word."""

import time
from collections.abc import Callable
from contextlib import ExitStack

from lab import objects, vms
from lab.api import Api, Object, Objects, refusal
from lab.kubelet import Kubelet
from lab.waiting import eventually, wait_for


class Fleet:
    """`Fleet(api, "rush", {"a": 2})` has the node rush-a with two units. Methods take and give the short names.

    With `kubelets`, the nodes run pods until that stack closes. Further keywords become fields of the class's `spec`.
    """

    def __init__(
        self, api: Api, name: str, nodes: dict[str, int], kubelets: ExitStack | None = None, **class_spec: object
    ) -> None:
        self.api, self.name, self.resource = api, name, f"example.com/{name}"
        self.kubelets: dict[str, Kubelet] = {}
        self._stack = kubelets
        api.create(objects.namespace(name))
        for node, units in nodes.items():
            self.add_node(node, units)
        api.create(objects.gpu_class(name, self.resource, nodeSelector={"fleet": name}, **class_spec))
        self.wait_free(sum(nodes.values()))

    def node(self, node: str) -> str:
        return f"{self.name}-{node}"

    def add_node(self, node: str, units: int, **labels: str) -> None:
        labels |= {"fleet": self.name, "slot": node} | vms.SCHEDULABLE
        self.api.create(objects.node(self.node(node), {self.resource: units}, labels=labels))
        self.api.create({"apiVersion": objects.API_VERSION, "kind": "GPUNode", "metadata": {"name": self.node(node)}})
        if self._stack:
            self.kubelets[node] = self._stack.enter_context(Kubelet(self.api, self.node(node)))
            self.kubelets[node].offer(self.resource, range(units))

    def serve(self, node: str, units: int, resource: str | None = None) -> None:
        self.api.patch_status("Node", self.node(node), {"allocatable": {resource or self.resource: str(units)}})

    def cordon(self, node: str, cordoned: bool = True) -> None:
        self.api.patch("Node", self.node(node), {"spec": {"unschedulable": cordoned}})

    def take_down(self, node: str) -> None:
        """The node says that it has been unreachable for longer than any grace period."""
        down = {"type": "Ready", "status": "Unknown", "lastTransitionTime": "2020-01-01T00:00:00Z"}
        self.api.patch_status("Node", self.node(node), {"conditions": [down]})

    def bring_up(self, node: str) -> None:
        self.api.patch_status("Node", self.node(node), {"conditions": [objects.ready_condition()]})

    def order(self, claim: str, count: int = 1, **spec: object) -> Object:
        return self.api.create(objects.gpu_claim(claim, self.name, count, namespace=self.name, wait=True, **spec))

    def hold(self, claim: str, node: str, count: int = 1) -> Object:
        """Order, and return the claim's status once it is Bound on the node where it is expected."""
        self.order(claim, count)
        return self.wait(claim, "Bound", node)

    def status(self, claim: str) -> Object:
        return dict(self.api.get("GPUClaim", claim, self.name).get("status", {}))

    def is_at(self, claim: str, phase: str, node: str) -> bool:
        status = self.status(claim)
        return (status.get("phase"), status.get("nodeName")) == (phase, self.node(node))

    def wait(self, claim: str, phase: str, node: str | None = None) -> Object:
        def there(found: Object) -> bool:
            return found["status"]["phase"] == phase and (not node or found["status"]["nodeName"] == self.node(node))

        return dict(self.api.wait_for("GPUClaim", claim, there, self.name)["status"])

    def wait_reason(self, claim: str, reason: str) -> str:
        return wait_reason(self.api, claim, reason, self.name)

    def wait_free(self, units: int) -> None:
        self.api.wait_for("GPUClass", self.name, lambda found: found["status"]["free"] == units)

    def wait_condition(self, condition: str, status: bool, node: str | None = None) -> Object:
        """On the class, or on a node's GPUNode."""
        kind, name = ("GPUNode", self.node(node)) if node else ("GPUClass", self.name)
        found = self.api.wait_for(kind, name, lambda each: objects.condition(each, condition)["status"] == str(status))
        return objects.condition(found, condition)

    def records(self) -> Objects:
        found = self.api.list("GPUUsageRecord", fields=f"spec.namespace={self.name}")
        return sorted((record["spec"] for record in found), key=lambda spec: (spec["from"], spec["until"]))

    def start_pod(self, name: str, claims: vms.Claims, **spec: object) -> Object:
        return self.api.create(objects.pod(name, namespace=self.name, **vms.consumer(claims), **spec))

    def wait_running(self, node: str, labels: str = "") -> Object:
        """The namespace's only pod with these labels, once it runs on the node."""

        def running() -> Object:
            pods = self.api.list("Pod", self.name, labels=labels)
            states = [(pod["status"]["phase"], pod["spec"].get("nodeName")) for pod in pods]
            assert states == [("Running", self.node(node))], states
            return pods[0]

        return eventually(running)

    def warnings(self, about: str) -> dict[str, str]:
        events = self.api.list("Event", self.name, fields=f"involvedObject.name={about},type=Warning")
        return {event["reason"]: event["message"] for event in events}


def wait_reason(api: Api, claim: str, reason: str, namespace: str) -> str:
    """Returns the Waiting condition's message."""
    found = api.wait_for("GPUClaim", claim, lambda it: objects.condition(it, "Waiting")["reason"] == reason, namespace)
    return str(objects.condition(found, "Waiting")["message"])


def wait_refused(api: Api, body: Object, cause: str) -> str:
    """Repeat a dry run until it is refused for this cause, since admission lags what it reads. Returns the message."""

    def refused() -> str:
        message = refusal(api.dry_run, body)
        return message if cause in message else ""

    return wait_for(refused, f"a refusal that says {cause!r}")


def throughout(seconds: float, check: Callable[[], object]) -> None:
    """Show that something does not change. A slow machine can make this miss a fault, but never invent one."""
    deadline = time.monotonic() + seconds
    while True:
        assert check(), "it did not stay true"
        if time.monotonic() > deadline:
            return
        time.sleep(0.1)
