"""Objects about as large as those of a real cluster."""

from lab import objects
from lab.api import Object

GPUS_PER_NODE = 8
CLASS = "l40s"
TENANTS = [f"tenant-{number}" for number in range(20)]


def tenant(number: int) -> str:
    return TENANTS[number % len(TENANTS)]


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


def web_pod(name: str) -> Object:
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
    return objects.pod(name, labels=labels, containers=[container], volumes=volumes, nodeName=node_name(0))


def running() -> Object:
    since = objects.ready_condition()["lastTransitionTime"]
    stages = ("PodScheduled", "Initialized", "PodReadyToStartContainers", "ContainersReady", "Ready")
    container = {"name": "main", "image": "web", "imageID": "0" * 64, "ready": True, "restartCount": 0}
    return {
        "phase": "Running",
        "conditions": [{"type": stage, "status": "True", "lastTransitionTime": since} for stage in stages],
        "containerStatuses": [container | {"state": {"running": {"startedAt": since}}}],
    }
