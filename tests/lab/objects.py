"""Builders for the objects that tests create. Further keywords become fields of `spec`."""

from collections.abc import Mapping
from datetime import UTC, datetime

from lab.api import Object

API_VERSION = "gpu.cozystack.io/v1alpha1"
RESOURCE = "nvidia.com/AD102GL_L40S"

Strings = Mapping[str, str]


def namespace(name: str, labels: Strings | None = None) -> Object:
    return _object("v1", "Namespace", {}, name=name, labels=labels)


def node(
    name: str,
    gpus: int | Mapping[str, int] = 0,
    *,
    labels: Strings | None = None,
    ready: bool = True,
    address: str | None = None,
    **spec: object,
) -> Object:
    """A schedulable Node that offers a number of RESOURCE, or counts by resource name."""
    counts = ({RESOURCE: gpus} if gpus else {}) if isinstance(gpus, int) else gpus
    offered = {"cpu": "64", "memory": "512Gi", "pods": "110"} | {key: str(count) for key, count in counts.items()}
    addresses = [{"type": "InternalIP", "address": address}] if address else []
    status = {
        "capacity": offered,
        "allocatable": dict(offered),
        "conditions": [ready_condition(ready)],
        "addresses": [*addresses, {"type": "Hostname", "address": name}],
    }
    all_labels = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", **(labels or {})}
    return _object("v1", "Node", spec, name=name, labels=all_labels) | {"status": status}


def ready_condition(ready: bool = True) -> Object:
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    return {"type": "Ready", "status": str(ready), "lastHeartbeatTime": now, "lastTransitionTime": now}


def gpu_class(name: str, resource: str = RESOURCE, **spec: object) -> Object:
    source = {"devicePlugin": {"resourceName": resource}}
    defaults = {"vendor": "nvidia", "model": "L40S", "mode": "passthrough", "source": source}
    return _object(API_VERSION, "GPUClass", defaults | spec, name=name)


def gpu_claim(
    name: str, class_name: str, count: int = 1, *, namespace: str = "default", wait: bool = False, **spec: object
) -> Object:
    """With `wait`, an order that cannot be met now is queued rather than refused."""
    annotations = {"gpu.cozystack.io/wait": "true"} if wait else None
    spec = {"className": class_name, "count": count} | spec
    return _object(API_VERSION, "GPUClaim", spec, name=name, namespace=namespace, annotations=annotations)


def gpu_reservation(
    name: str,
    class_name: str,
    count: int = 1,
    replicas: int = 1,
    *,
    namespace: str = "default",
    wait: bool = False,
    **spec: object,
) -> Object:
    claim = gpu_claim(name, class_name, count, namespace=namespace, wait=wait, replicas=replicas, **spec)
    return claim | {"kind": "GPUReservation"}


def gpu_budget(name: str, limits: Mapping[str, int], labels: Strings | None = None) -> Object:
    spec = {"namespaceSelector": {"matchLabels": dict(labels or {})}, "limits": dict(limits)}
    return _object(API_VERSION, "GPUBudget", spec, name=name)


def pod(
    name: str,
    limits: Mapping[str, int | str] | None = None,
    *,
    namespace: str = "default",
    labels: Strings | None = None,
    annotations: Strings | None = None,
    **spec: object,
) -> Object:
    resources = {"limits": {key: str(amount) for key, amount in (limits or {}).items()}}
    spec = {"containers": [{"name": "main", "image": "workload", "resources": resources}]} | spec
    return _object("v1", "Pod", spec, name=name, namespace=namespace, labels=labels, annotations=annotations)


def condition(found: Object, condition_type: str) -> Object:
    """The object's condition of that type, or an empty dict."""
    conditions = found.get("status", {}).get("conditions", [])
    return next((entry for entry in conditions if entry["type"] == condition_type), {})


def resource_name(found_class: Object) -> str:
    return str(found_class["spec"]["source"]["devicePlugin"]["resourceName"])


def _object(api_version: str, kind: str, spec: Mapping[str, object], **metadata: object) -> Object:
    given = {key: value for key, value in metadata.items() if value}
    return {"apiVersion": api_version, "kind": kind, "metadata": given, "spec": dict(spec)}
