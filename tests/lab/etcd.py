"""Writes straight into a control plane's etcd, past the API server."""

from collections.abc import Mapping

import urllib3
from msgspec.json import encode

from lab.api import Object
from lab.control_plane import ControlPlane
from lab.errors import LabError

# etcd takes at most 128 operations in a transaction.
_PUTS_PER_TRANSACTION = 100


def put(plane: ControlPlane, objects_by_key: Mapping[str, Object]) -> None:
    puts = [{"requestPut": {"key": key.encode(), "value": encode(found)}} for key, found in objects_by_key.items()]
    for first in range(0, len(puts), _PUTS_PER_TRANSACTION):
        _call(plane, "txn", {"success": puts[first : first + _PUTS_PER_TRANSACTION]})


def delete_range(plane: ControlPlane, first: bytes, end: bytes) -> None:
    _call(plane, "deleterange", {"key": first, "range_end": end})


def _call(plane: ControlPlane, call: str, body: Object) -> None:
    """msgspec writes bytes as base64, which is how etcd wants keys and values."""
    reply = urllib3.request("POST", f"{plane.etcd_url}/v3/kv/{call}", body=encode(body), timeout=120, retries=False)
    if reply.status != 200:
        raise LabError(f"etcd refused {call}: {reply.data.decode()}")
