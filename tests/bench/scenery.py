"""Fills a cluster by copying real objects straight into etcd, which is many times faster than creating them.

Only what a measurement finds in place is made this way. Whatever is timed goes through the API server.
"""

from collections.abc import Iterable
from functools import partial
from itertools import islice
from uuid import uuid4

from lab import etcd
from lab.api import ApiError, Object
from lab.control_plane import ControlPlane
from lab.waiting import wait_for

_FOLDERS = {
    "Node": "minions",
    "Namespace": "namespaces",
    "Pod": "pods",
    "Event": "events",
    "ResourceClaim": "resourceclaims",
    "GPUClaim": "gpu.cozystack.io/gpuclaims",
    "GPUReservation": "gpu.cozystack.io/gpureservations",
    "GPUUsageRecord": "gpu.cozystack.io/gpuusagerecords",
    "GPUAccount": "gpu.cozystack.io/gpuaccounts",
    "GPUBudget": "gpu.cozystack.io/gpubudgets",
    "GPUNode": "gpu.cozystack.io/gpunodes",
}
# Then the API server's cache catches up. If it fell far behind, it would drop its watchers.
_WAVE = 1000


def copy(model: Object, name: str, namespace: str = "", **status: object) -> Object:
    metadata = model["metadata"] | {"name": name, "uid": str(uuid4())} | ({"namespace": namespace} if namespace else {})
    del metadata["resourceVersion"]
    if "writtenFor" in model["status"]:  # Or the binder would take it for a restored one.
        status["writtenFor"] = f"{metadata['namespace']}/{metadata['uid']}"
    if "addresses" in model["status"]:  # Or every Node would answer to the first one's host name.
        status["addresses"] = [{"type": "Hostname", "address": name}]
        metadata["labels"] = metadata["labels"] | {"kubernetes.io/hostname": name}
    return model | {"metadata": metadata, "status": model["status"] | status}


def store(plane: ControlPlane, kind: str, copies: Iterable[Object]) -> None:
    remaining = iter(copies)
    while wave := list(islice(remaining, _WAVE)):
        etcd.put(plane, {_key(kind, each): each for each in wave})
        wait_for(partial(_is_cached, plane, kind, wave[-1]), f"the API server to see each {kind}")


def wipe(plane: ControlPlane, *kinds: str) -> None:
    for kind in kinds:
        folder = f"/registry/{_FOLDERS[kind]}"
        etcd.delete_range(plane, f"{folder}/".encode(), f"{folder}0".encode())
        path = plane.api.path(kind, namespace="")
        wait_for(lambda path=path: not plane.api.request("GET", path, limit="1")["items"], f"the last {kind} to go")


def remove(plane: ControlPlane, kind: str, prefix: str) -> None:
    """Of a kind without namespaces, the objects whose names begin like this."""
    first = f"/registry/{_FOLDERS[kind]}/{prefix}".encode()
    etcd.delete_range(plane, first, first + b"\xff")
    wait_for(
        lambda: not any(each["metadata"]["name"].startswith(prefix) for each in plane.api.list(kind)),
        f"the last {kind} {prefix}* to go",
    )


def _is_cached(plane: ControlPlane, kind: str, found: Object) -> bool:
    path = plane.api.path(kind, found["metadata"]["name"], found["metadata"].get("namespace"))
    try:
        return bool(plane.api.request("GET", path, resourceVersion="0"))
    except ApiError as error:
        if error.status == 404:
            return False
        raise


def _key(kind: str, found: Object) -> str:
    parts = ["/registry", _FOLDERS[kind], found["metadata"].get("namespace"), found["metadata"]["name"]]
    return "/".join(filter(None, parts))
