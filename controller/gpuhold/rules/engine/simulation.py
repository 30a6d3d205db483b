"""The binder's planner on a cache of its own: each write is applied in memory, and none is sent."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from msgspec.json import encode
from msgspec.structs import replace

from gpuhold.api import kinds
from gpuhold.api.claims import Claim, decode_claim
from gpuhold.api.meta import Object
from gpuhold.api.pods import Pod
from gpuhold.api.reservations import Reservation
from gpuhold.rules.cache.cache import Cache
from gpuhold.rules.config import Config
from gpuhold.rules.engine.planner import Planner
from gpuhold.rules.output.writes import Outcome, Verb, Write


class Simulation:
    """Changes the cache that it is given. No time passes in it."""

    def __init__(self, cache: Cache, config: Config, now: datetime) -> None:
        self._cache = cache
        self._view = cache.view
        self._now = now
        self._planner = Planner(cache, config, now, hands_over=False)
        self._settle()

    def cordon(self, nodes: Iterable[str]) -> None:
        for name in nodes:
            self._change(self._view.nodes[name], cordoned=True)
        self._settle()

    def evict(self, pods: Iterable[Pod]) -> None:
        for pod in pods:
            self._end(pod)
        self._settle()

    def _settle(self) -> None:
        while self._planner.has_work:
            for write in self._planner.next_writes(self._now):
                self._apply(write)
                self._planner.answered(write, Outcome.APPLIED, self._now)

    def _apply(self, write: Write) -> None:
        """A usage record, the only other thing that the planner writes, is not in the cache."""
        if write.kind is kinds.POD:
            self._write_pod(self._view.pods[write.ref.key], write)
        elif write.kind is kinds.VMI:
            self._cache.drop(write.ref, self._now)
        elif write.kind is kinds.RESERVATION:
            self._write_object(self._view.reservations[write.ref.key], write)
        elif write.kind is kinds.CLAIM and write.verb is Verb.CREATE:
            made = replace(decode_claim(encode(write.body)), uid=write.name, created=self._now)
            self._cache.put(made, self._now)
        elif write.kind is kinds.CLAIM:
            self._write_object(self._view.claims[write.ref.key], write)

    def _write_object(self, found: Claim | Reservation, write: Write) -> None:
        if write.verb is Verb.DELETE:
            self._change(found, deleted=self._now)
        elif write.subresource:
            self._change(found, status=write.status)
        else:
            self._change(found, finalizers=tuple(write.body["metadata"]["finalizers"]))
        changed = self._view.get(found.ref)
        if changed.deleted and not changed.finalizers:
            self._cache.drop(found.ref, self._now)

    def _write_pod(self, pod: Pod, write: Write) -> None:
        if write.verb is Verb.DELETE:
            self._end(pod)
            return
        spec, constraints = write.body.get("spec", {}), pod.constraints
        if "schedulingGates" in spec:
            constraints = replace(constraints, gates=())
        if "affinity" in spec:
            (required,) = spec["affinity"]["nodeAffinity"].values()
            constraints = replace(constraints, terms=tuple(required["nodeSelectorTerms"]))
        finalizers = tuple(write.body["metadata"].get("finalizers", pod.finalizers))
        self._change(pod, constraints=constraints, finalizers=finalizers)

    def _end(self, pod: Pod) -> None:
        """A VMI never gets a second launcher."""
        self._cache.drop(pod.ref, self._now)
        if vmi := self._view.consumers.get(pod.vmi_uid):
            self._change(vmi, finished=True)

    def _change(self, old: Object, **fields: Any) -> None:
        self._cache.put(replace(old, version=old.version + 1, **fields), self._now)
