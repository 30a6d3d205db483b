"""Why a workload's pods are not ready, in Kubernetes' own words. No I/O."""

from __future__ import annotations

from collections.abc import Iterator

from .gpuhold_host.api_client import Json

MOST_SHOWN = 3
# The cause of a crash is at the end of its log.
LOG_TAIL = 500


def troubles(workload: Json, pods: list[Json]) -> str:
    """One sentence for each distinct cause, or nothing."""
    causes = {
        f"Its pods cannot be created: {entry.get('message')}": ""
        for entry in workload.get("status", {}).get("conditions") or []
        if entry["type"] == "ReplicaFailure"
    }
    for pod in pods:
        if not pod["metadata"].get("deletionTimestamp") and (cause := cause_of(pod)):
            causes.setdefault(cause, f"Pod {pod['metadata']['name']}: ")
    return " ".join(f"{who}{cause.rstrip('. ')}." for cause, who in list(causes.items())[:MOST_SHOWN])


def cause_of(pod: Json) -> str | None:
    return next(_causes(pod.get("status") or {}), None)


def _causes(status: Json) -> Iterator[str]:
    for container in status.get("containerStatuses") or []:
        if container.get("ready"):
            continue
        state = container.get("state") or {}
        if ended := state.get("terminated") or (container.get("lastState") or {}).get("terminated"):
            words = " ".join(ended.get("message", "").split())[-LOG_TAIL:] or ended.get("reason")
            yield f"it exited with status {ended.get('exitCode')}: {words}"
        elif waiting := state.get("waiting"):
            yield _reason(waiting)
        else:
            yield "it runs but is not ready; see its log"
    for entry in status.get("conditions") or []:
        if entry["type"] == "PodScheduled" and entry["status"] == "False":
            yield _reason(entry)


def _reason(entry: Json) -> str:
    return ": ".join(filter(None, (entry.get("reason"), entry.get("message"))))
