"""Ask kubelet's pod-resources socket which plugin devices it offers and which pods hold them."""

from __future__ import annotations

import os
import time
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import quote

from .pod_resources_descriptor import FILE_DESCRIPTOR_SET

KNOWN_SOCKETS = (
    "/var/lib/kubelet/pod-resources/kubelet.sock",  # kubeadm, k3s, RKE2, Talos
    "/var/lib/k0s/kubelet/pod-resources/kubelet.sock",
    "/var/snap/microk8s/common/var/lib/kubelet/pod-resources/kubelet.sock",
)
SERVICE = "v1.PodResourcesLister"
DEFAULT_TIMEOUT = 10.0
# gRPC's default of 4 MiB is too small for a node with many pods.
MAX_REPLY_BYTES = 16 * 1024 * 1024
# All of kubelet's clients share one bucket, which refills in a tenth of a second.
RATE_LIMIT_PAUSES = (0.05, 0.1, 0.2, 0.4, 0.8)
CHANNEL_OPTIONS = (
    ("grpc.max_receive_message_length", MAX_REPLY_BYTES),
    # A shared connection would carry its backoff from before a kubelet restart into the next call.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.default_authority", "localhost"),
)


class KubeletError(Exception):
    """kubelet gave no answer, so what is offered and in use is unknown."""


class Pod(NamedTuple):
    namespace: str
    name: str


class PluginDevice(NamedTuple):
    resource_name: str
    id: str


@dataclass(frozen=True)
class KubeletView:
    allocatable: frozenset[PluginDevice]
    held: dict[Pod, frozenset[PluginDevice]]


@cache
def message_classes() -> dict[str, Any]:
    """The API's message classes by full name, such as v1.PodResources."""
    from google.protobuf import descriptor_pb2, message_factory

    files = descriptor_pb2.FileDescriptorSet.FromString(FILE_DESCRIPTOR_SET).file
    return dict(message_factory.GetMessages(list(files)))


def read_kubelet(socket: str | None = None, timeout: float = DEFAULT_TIMEOUT) -> KubeletView:
    """Read the given socket, or else the first known one that answers: a removed kubelet leaves its socket behind."""
    candidates = [socket] if socket else KNOWN_SOCKETS
    errors = []
    for path in candidates:
        try:
            os.stat(path)
            return _read_socket(path, time.monotonic() + timeout)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            errors.append(f"cannot open {path}: {error.strerror}; only root may use it (become: true)")
        except KubeletError as error:
            errors.append(str(error))
    raise KubeletError(
        errors[0]
        if errors
        else f"there is no socket at {' or '.join(candidates)}; start kubelet, or give its pod-resources socket's path"
    )


def _read_socket(path: str, deadline: float) -> KubeletView:
    try:
        import grpc

        messages = message_classes()
    except ImportError as error:
        raise KubeletError(
            f"{error}; install grpcio and protobuf for this Python (Debian: python3-grpcio and python3-protobuf)"
        ) from error

    with grpc.insecure_channel(f"unix://{quote(os.path.abspath(path))}", CHANNEL_OPTIONS) as channel:
        try:
            offered = _call(channel, "GetAllocatableResources", messages["v1.AllocatableResourcesResponse"], deadline)
            listed = _call(channel, "List", messages["v1.ListPodResourcesResponse"], deadline)
        except grpc.RpcError as error:
            raise KubeletError(
                f"{path} answered {error.code().name} ({error.details()}); "
                "check that kubelet is running and that this user may use its socket"
            ) from error

    held: dict[Pod, frozenset[PluginDevice]] = {}
    for entry in listed.pod_resources:
        pod = Pod(entry.namespace, entry.name)
        devices = _devices(each for container in entry.containers for each in container.devices)
        if devices:
            # A recreated pod can be listed beside its namesake.
            held[pod] = held.get(pod, frozenset()) | devices
    return KubeletView(_devices(offered.devices), held)


def _call(channel: Any, method: str, reply: Any, deadline: float) -> Any:
    import grpc

    call = channel.unary_unary(f"/{SERVICE}/{method}", response_deserializer=reply.FromString)
    pauses = iter(RATE_LIMIT_PAUSES)
    while True:
        try:
            # Neither request has fields, so both are empty on the wire.
            return call(b"", timeout=deadline - time.monotonic())
        except grpc.RpcError as error:
            # An oversized reply has the same code, and would be as large the next time.
            limited = error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED and "rate limit" in (error.details() or "")
            pause = next(pauses, None)
            if not limited or pause is None or time.monotonic() + pause >= deadline:
                raise
            time.sleep(pause)


def _devices(entries: Any) -> frozenset[PluginDevice]:
    """kubelet repeats a device once for each of its NUMA nodes."""
    return frozenset(PluginDevice(entry.resource_name, each) for entry in entries for each in entry.device_ids)
