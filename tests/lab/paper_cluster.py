"""The real rules, feeds and planner on objects kept in a dict, with a clock that a test turns by hand.

It serves table tests of decisions. Each rule is also shown against the real API server.
"""

import copy
import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import msgspec

from gpuhold.api import names
from gpuhold.cluster.feed import Feed
from gpuhold.cluster.sources import sources
from gpuhold.cluster.usage_feed import UsageFeed
from gpuhold.kube.reflector import Header, header_of
from gpuhold.rules.cache.cache import Cache
from gpuhold.rules.config import Config
from gpuhold.rules.engine.planner import Planner
from gpuhold.rules.output.writes import Outcome, Verb, Write
from lab import objects, vms
from lab.api import Object

START = datetime(2030, 1, 1, tzinfo=UTC)
GRACE = timedelta(minutes=5)
GATE = {"name": names.SCHEDULING_GATE}
NAMESPACED = {
    "GPUAccount",
    "GPUClaim",
    "GPUReservation",
    "Pod",
    "PodDisruptionBudget",
    "PersistentVolumeClaim",
    "VirtualMachine",
    "VirtualMachineInstance",
    "Workload",
}


def stamp(moment: datetime) -> str:
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")


def cluster_with(*bodies: Object, served: Sequence[str] = (), **config: object) -> "PaperCluster":
    cluster = PaperCluster(*served, **config)
    cluster.add(*bodies)
    cluster.wait()
    return cluster


def gpu_node(name: str, **status: object) -> Object:
    return {"kind": "GPUNode", "metadata": {"name": name}, "status": status}


def gated_pod(name: str, claims: vms.Claims, units: int = 1, *, owner: str = "", **spec: object) -> Object:
    """A consumer as the pod webhook leaves it. `owner` is the kind of its controller."""
    body = objects.pod(name, {objects.RESOURCE: units}, **vms.consumer(claims), **{"schedulingGates": [GATE]} | spec)
    if owner:
        body["metadata"]["ownerReferences"] = [{"kind": owner, "name": "owner", "uid": "owner", "controller": True}]
    return body


def gated_launcher(instance: Object, name: str, units: int = 1) -> Object:
    metadata = instance["metadata"]
    body = gated_pod(name, ["unread"], units, namespace=metadata["namespace"])
    body["metadata"]["annotations"] = metadata["annotations"] | {names.LAUNCHER_ANNOTATION: metadata["uid"]}
    return body


def merged(target: object, patch: object) -> object:
    if not isinstance(patch, dict):
        return patch
    result = (target if isinstance(target, dict) else {}) | patch
    old = target if isinstance(target, dict) else {}
    return {key: merged(old.get(key), value) for key, value in result.items() if value is not None}


class PaperCluster:
    """`served` names the optional kinds that the cluster has."""

    # Otherwise a pod that the binder deletes with a grace stays until the test removes it.
    pods_stop_at_once = False

    def __init__(self, *served: str, **config: object) -> None:
        self.now = START
        self.config = replace(Config(grace=GRACE), **config)
        self.served = set(served)
        self.stored: dict[tuple[str, str], Object] = {}
        self.writes: list[Write] = []
        self._versions = itertools.count(1)
        self.restart()
        self.add(objects.namespace("default"))

    def restart(self) -> None:
        """A new binder, which remembers nothing."""
        self.cache = Cache()
        self.view = self.cache.view
        watched = sources(self.config.namespace)
        self.feeds = {each.kind.name: Feed(each, self.cache, self.clock, lambda: None) for each in watched}
        for kind, feed in self.feeds.items():
            feed.list_started()
            if feed.source.optional and kind not in self.served:
                feed.list_failed(served=False)
                continue
            for found in self.all(kind):
                feed.listed(msgspec.json.encode(found))
            feed.list_finished()
        self.planner = Planner(self.cache, self.config, self.clock())
        self.usage_feed = UsageFeed(self.cache, lambda: None)
        self.usage_feed.list_started()
        for record in self.all("GPUUsageRecord"):
            self.usage_feed.listed(msgspec.json.encode(record))
        self.usage_feed.list_finished()

    def reconfigure(self, **config: object) -> None:
        self.config = replace(self.config, **config)
        self.restart()

    def clock(self) -> datetime:
        """The time as the binder knows it."""
        return self.now

    def all(self, kind: str) -> list[Object]:
        return [found for (found_kind, _), found in self.stored.items() if found_kind == kind]

    def find(self, kind: str, key: str) -> Object | None:
        return self.stored.get(self._slot(kind, key))

    def add(self, *bodies: Object) -> None:
        """Each is a second younger than the last, so that the order of creation is plain."""
        for body in bodies:
            self.now += timedelta(seconds=1)
            self.create(body)

    def patch(self, kind: str, key: str, patch: Object) -> None:
        self._store(merged(self.stored[self._slot(kind, key)], patch))

    def delete(self, kind: str, key: str) -> None:
        if "deletionTimestamp" not in self.stored[self._slot(kind, key)]["metadata"]:
            self.patch(kind, key, {"metadata": {"deletionTimestamp": stamp(self.now)}})

    def step(self) -> list[Write]:
        """Plan one batch of writes, without sending it."""
        writes = list(self.planner.next_writes(self.now))
        if writes or self.planner.has_work:
            return writes
        return list(filter(None, [self.planner.reports.next_write(self.now)]))

    def send(self, write: Write) -> None:
        self.planner.answered(write, self.apply(write), self.now)

    def step_until(self, probe: Callable[[], object]) -> None:
        """Send batch after batch at this time, and stop after the one that makes the probe true."""
        for _ in range(1000):
            if probe():
                return
            for write in self.step():
                self.send(write)
        raise AssertionError(f"The probe stays false after {[write.summary for write in self.writes[-6:]]}")

    def settle(self) -> list[Write]:
        """Run until nothing is left to do at this time. Returns what was written."""
        first = len(self.writes)
        for _ in range(100_000):
            writes = self.step()
            for write in writes:
                self.send(write)
            if not (writes or self.planner.has_work or self.planner.reports.has_work):
                return self.writes[first:]
        raise AssertionError(f"The rules never settle: {[write.summary for write in self.writes[-6:]]}")

    def wait(self, span: timedelta = timedelta(seconds=1)) -> list[Write]:
        """Let time pass, waking only when the planner asked for it."""
        end = self.now + span
        writes = self.settle()
        while (deadline := self.planner.next_deadline) and deadline <= end:
            self.now = max(self.now, deadline)
            writes += self.settle()
        self.now = end
        return writes

    def apply(self, write: Write) -> Outcome:
        kind, key = write.kind.name, "/".join(filter(None, [write.namespace, write.name]))
        body, found = msgspec.json.decode(msgspec.json.encode(write.body)), self.stored.get((kind, key))
        guard = body.get("preconditions") or {"resourceVersion": body["metadata"].get("resourceVersion")}
        if write.verb is Verb.CREATE:
            assert (body["apiVersion"], body["kind"]) == (write.kind.api_version, kind)
            if found:
                return Outcome.STALE
            self.create(body)
        elif not found or not guard.items() <= found["metadata"].items():
            return Outcome.STALE
        elif write.verb is Verb.PATCH:
            self.patch(kind, key, body)
        elif "gracePeriodSeconds" in body:
            grace = {"deletionGracePeriodSeconds": body["gracePeriodSeconds"]}
            self.patch(kind, key, {"metadata": {"deletionTimestamp": stamp(self.now)} | grace})
            if self.pods_stop_at_once and self.find(kind, key):
                self.patch(kind, key, {"metadata": {"deletionGracePeriodSeconds": 0}})
        else:
            self.delete(kind, key)
        self.writes.append(write)
        return Outcome.APPLIED

    def publish(self, found: Object, gone: bool) -> None:
        """Tell the binder at once. A subclass may delay the news."""
        if found["kind"] == "GPUUsageRecord" and not gone:
            self.usage_feed.changed(Header(added=True), msgspec.json.encode(found))
        elif feed := self.feeds.get(found["kind"]):
            raw = msgspec.json.encode(found)
            if gone:
                feed.deleted(header_of(raw))
            else:
                feed.changed(header_of(raw), raw)

    def serve(self, node: str, units: int, resource: str = objects.RESOURCE) -> None:
        self.patch("Node", node, {"status": {"allocatable": {resource: str(units)}}})

    def set_ready(self, node: str, ready: bool) -> None:
        condition = {"type": "Ready", "status": str(ready), "lastTransitionTime": stamp(self.now)}
        self.patch("Node", node, {"status": {"conditions": [condition]}})

    def cordon(self, node: str, cordoned: bool = True) -> None:
        self.patch("Node", node, {"spec": {"unschedulable": cordoned}})

    def maintain(self, node: str, until: datetime | str | None, *, cordon: bool = True) -> None:
        """Begin a maintenance, or with None end it."""
        annotations = {names.MAINTENANCE_ANNOTATION: stamp(until) if isinstance(until, datetime) else until}
        cordoned = cordon and until is not None
        self.patch("Node", node, {"metadata": {"annotations": annotations}, "spec": {"unschedulable": cordoned}})

    def pin(self, pod: str) -> str | None:
        """The node that a released pod is pinned to."""
        spec = self.stored[self._slot("Pod", pod)]["spec"]
        if GATE in spec.get("schedulingGates", []):
            return None
        required = spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
        return required["nodeSelectorTerms"][0]["matchFields"][-1]["values"][0]

    def run(self, pod: str) -> None:
        self.patch("Pod", pod, {"spec": {"nodeName": self.pin(pod)}, "status": {"phase": "Running"}})

    def usage(self) -> list[tuple[str, str, str]]:
        return [tuple(each["spec"][key] for key in ("claim", "from", "until")) for each in self.all("GPUUsageRecord")]

    def status(self, claim: str) -> Object:
        return self.stored[self._slot("GPUClaim", claim)].get("status", {})

    def where(self, *claims: str) -> list[str]:
        """For each claim: `node`, `node:Reason` while it waits there, or `Phase:Reason`."""
        answers = []
        for claim in claims:
            status = self.status(claim)
            place = status["nodeName"] if status.get("phase") in ("Bound", "Attached") else status.get("phase", "")
            answers.append(":".join(filter(None, [place, self.waiting(claim).get("reason")])))
        return answers

    def waiting(self, claim: str) -> Object:
        return objects.condition(self.stored[self._slot("GPUClaim", claim)], "Waiting")

    def _slot(self, kind: str, key: str) -> tuple[str, str]:
        return kind, f"default/{key}" if kind in NAMESPACED and "/" not in key else key

    def create(self, body: Object) -> None:
        identity = {"uid": f"uid-{next(self._versions)}", "creationTimestamp": stamp(self.now)}
        self._store(copy.deepcopy(body | {"metadata": identity | body["metadata"]}))

    def _store(self, found: Object) -> None:
        metadata = found["metadata"] = found["metadata"] | {"resourceVersion": str(next(self._versions))}
        slot = (found["kind"], "/".join(filter(None, [metadata.get("namespace"), metadata["name"]])))
        gone = "deletionTimestamp" in metadata and not (
            metadata.get("finalizers") or metadata.get("deletionGracePeriodSeconds")
        )
        if gone:
            del self.stored[slot]
        else:
            self.stored[slot] = found
        self.publish(found, gone)
