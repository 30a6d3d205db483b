"""How an update of the agent's DaemonSet stands. No I/O."""

from __future__ import annotations

import math

from .gpuhold_host.api_client import Json
from .pod_troubles import cause_of

REVISION_LABEL = "controller-revision-hash"


class Rollout:
    """`stranded` are the pods on Nodes that are down, and `live` all the others."""

    def __init__(self, daemonset: Json, revisions: list[Json], live: list[Json], stranded: list[Json]) -> None:
        self._daemonset, self._live, self._stranded = daemonset, live, stranded
        owned = [each for each in revisions if _is_owned(each, daemonset)]
        newest = max(owned, key=lambda each: each["revision"], default=None)
        self._revision = newest and newest["metadata"]["labels"][REVISION_LABEL]
        self._observed = daemonset["status"].get("observedGeneration", 0) >= daemonset["metadata"]["generation"]
        self._desired = daemonset["status"].get("desiredNumberScheduled", 0)

    @property
    def synced(self) -> int:
        return sum(self._is_current(pod) and is_ready(pod) for pod in self._live) if self._observed else 0

    def lacks(self) -> list[str]:
        if not self._observed:
            return ["the DaemonSet's controller has not seen the change"]
        unready = [pod for pod in self._live if not is_ready(pod)]
        if not unready and self.synced < max(len(self._live), self._desired - len(self._stranded)):
            return ["not every Node has an up-to-date pod; `kubectl describe daemonset` shows why"]
        return [f"{pod_title(pod)}: {cause_of(pod) or pod['status']['phase']}" for pod in unready]

    def overdue_pods(self) -> list[Json]:
        """The old pods that the controller would replace now, if Nodes that are down had not used up its limit.

        While it can still replace any itself there are none, since both together could exceed the limit.
        """
        rolling = self._daemonset["spec"]["updateStrategy"].get("rollingUpdate")
        if not self._observed or not rolling:
            return []
        limit = rolling["maxUnavailable"]
        if isinstance(limit, str):
            limit = math.ceil(self._desired * int(limit.rstrip("%")) / 100)
        if sum(not is_ready(pod) for pod in self._stranded) < limit:
            return []
        ready = [pod for pod in self._live if is_ready(pod)]
        unavailable = max(len(self._live), self._desired - len(self._stranded)) - len(ready)
        return [pod for pod in ready if not self._is_current(pod)][: max(limit - unavailable, 0)]

    def _is_current(self, pod: Json) -> bool:
        return bool(pod["metadata"]["labels"].get(REVISION_LABEL) == self._revision)


def is_ready(item: Json) -> bool:
    conditions = item["status"].get("conditions") or []
    ready = any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)
    return ready and "deletionTimestamp" not in item["metadata"]


def pod_title(pod: Json) -> str:
    return f"pod {pod['metadata']['namespace']}/{pod['metadata']['name']} on {pod['spec'].get('nodeName', 'no Node')}"


def _is_owned(item: Json, owner: Json) -> bool:
    return any(each["uid"] == owner["metadata"]["uid"] for each in item["metadata"].get("ownerReferences", []))
