"""Which waiting pods are to get units that spot pods have. Nothing is stored: a new leader starts each wait anew."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from gpuhold.rules.cache.index import Index


class Reclaim(NamedTuple):
    node: str
    since: datetime
    # When the spot pods had left.
    cleared: datetime | None = None


class Reclaims:
    def __init__(self) -> None:
        # By the key of the pod that waits.
        self._by_pod: dict[str, Reclaim] = {}
        self._on_node: Index[str, str] = Index()
        # By node: the keys of the spot pods that the scheduler has not preempted in time.
        self.overdue: Index[str, str] = Index()
        # By the UID of a pod that did not take the units which were cleared for it: when it may try again.
        self.paused_until: dict[str, datetime] = {}

    def of(self, pod_key: str) -> Reclaim | None:
        return self._by_pod.get(pod_key)

    def on(self, node: str) -> Collection[str]:
        return self._on_node[node]

    def replace(self, pod_key: str, reclaim: Reclaim | None) -> None:
        if old := self._by_pod.pop(pod_key, None):
            self._on_node.discard(old.node, pod_key)
        if reclaim:
            self._by_pod[pod_key] = reclaim
            self._on_node.add(reclaim.node, pod_key)

    def clear(self) -> None:
        for table in (self._by_pod, self._on_node, self.overdue, self.paused_until):
            table.clear()
