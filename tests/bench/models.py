"""Objects about as large as those of a real cluster."""

from gpuhold.api.shares import free_share
from lab import objects
from lab.api import Object

GPUS_PER_NODE = 8
CLASS = "l40s"
TENANTS = [f"tenant-{number}" for number in range(20)]
TENANT_USER = "tenant"
FREE_SHARE = free_share(CLASS, objects.RESOURCE)
_RBAC = "rbac.authorization.k8s.io"


def tenant(number: int) -> str:
    return TENANTS[number % len(TENANTS)]


def tenants() -> list[Object]:
    """Their namespaces, and the rights of the one user who orders for them all."""
    kinds = ["pods", "gpuclaims", "gpureservations"]
    rule = {"apiGroups": ["", "gpu.cozystack.io"], "resources": kinds, "verbs": ["create"]}
    named = {"apiVersion": f"{_RBAC}/v1", "metadata": {"name": TENANT_USER}}
    role, user = ({"apiGroup": _RBAC, "kind": kind, "name": TENANT_USER} for kind in ("ClusterRole", "User"))
    return [
        *(objects.namespace(name, {"plan": "open"}) for name in TENANTS),
        named | {"kind": "ClusterRole", "rules": [rule]},
        named | {"kind": "ClusterRoleBinding", "roleRef": role, "subjects": [user]},
    ]


def node_name(number: int) -> str:
    return f"node-{number:05}"


def node(name: str) -> Object:
    labels = {f"feature.node.kubernetes.io/cpu-cpuid.FEATURE{number}": "true" for number in range(30)}
    built = objects.node(name, GPUS_PER_NODE, labels=labels)
    built["status"]["images"] = [
        {"names": [f"registry.example.com/app-{n}@sha256:{n:064x}", f"registry.example.com/app-{n}:1"], "sizeBytes": n}
        for n in range(1, 21)
    ]
    return built


def host_report() -> Object:
    card = {"model": "L40S", "vendor": "nvidia", "function": "whole", "driver": "vfio-pci", "numaNode": 0}
    offer = {"resourceName": objects.RESOURCE, "healthy": True, "allocatable": 1}
    devices = [card | offer | {"pciAddress": f"0000:4{n}:00.0", "iommuGroup": n} for n in range(GPUS_PER_NODE)]
    return {"devices": devices, "resourceNames": [objects.RESOURCE]}


def gpu_pod(number: int) -> Object:
    """It knows nothing of gpuhold."""
    return objects.pod(f"pod-{number}", {objects.RESOURCE: 1}, namespace=tenant(number))


def web_pod(name: str, **fields: object) -> Object:
    container = {
        "name": "main",
        "image": "registry.example.com/web:1",
        "env": [{"name": f"SETTING_{number}", "value": f"value-{number}"} for number in range(15)],
        "ports": [{"name": "http", "containerPort": 8080}],
        "readinessProbe": {"httpGet": {"path": "/ready", "port": "http"}},
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}},
        "volumeMounts": [{"name": "settings", "mountPath": "/etc/web"}],
    }
    volumes = [{"name": "settings", "configMap": {"name": "web"}}]
    labels = {"app.kubernetes.io/name": "web", "pod-template-hash": "5d8f7c9b6d"}
    return objects.pod(name, labels=labels, containers=[container], volumes=volumes, **fields)


def running() -> Object:
    since = objects.ready_condition()["lastTransitionTime"]
    stages = ("PodScheduled", "Initialized", "PodReadyToStartContainers", "ContainersReady", "Ready")
    container = {"name": "main", "image": "web", "imageID": "0" * 64, "ready": True, "restartCount": 0}
    return {
        "phase": "Running",
        "conditions": [{"type": stage, "status": "True", "lastTransitionTime": since} for stage in stages],
        "containerStatuses": [container | {"state": {"running": {"startedAt": since}}}],
    }
