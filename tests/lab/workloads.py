"""Builders for the controllers and the disks of consumers, and the files in `examples/`."""

from copy import deepcopy

from lab import objects, vms
from lab.ansible import CHECKOUT
from lab.api import Api, Object
from lab.control_plane import ControlPlane
from lab.errors import LabError


def apply_examples(plane: ControlPlane, namespace: str, *names: str) -> None:
    files = [f"--filename={CHECKOUT / 'examples' / name}.yaml" for name in names]
    applied = plane.kubectl("apply", f"--namespace={namespace}", *files)
    if applied.returncode:
        raise LabError(applied.stderr)


def deployment(name: str, claims: vms.Claims, namespace: str, cpu: int = 0, **spec: object) -> Object:
    """Its pods have the label app=`name`."""
    spec = {"selector": {"matchLabels": {"app": name}}, "template": _template(name, claims, cpu), **spec}
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}


def job(name: str, claims: vms.Claims, namespace: str, cpu: int = 0) -> Object:
    spec = {"template": _template(name, claims, cpu, restartPolicy="Never")}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name, "namespace": namespace}, "spec": spec}


def controller(kind: str, pod: Object, **spec: object) -> Object:
    """A Deployment, StatefulSet or Job of such pods. It has the pod's name, and they have the label app=`name`."""
    metadata = {key: pod["metadata"][key] for key in ("name", "namespace")}
    app = {"app": metadata["name"]}
    marks = {"labels": pod["metadata"].get("labels", {}) | app, "annotations": pod["metadata"].get("annotations", {})}
    if kind == "Job":
        spec["template"] = {"metadata": marks, "spec": pod["spec"] | {"restartPolicy": "Never"}}
    else:
        spec |= {"template": {"metadata": marks, "spec": pod["spec"]}, "selector": {"matchLabels": app}}
    return {"apiVersion": "batch/v1" if kind == "Job" else "apps/v1", "kind": kind, "metadata": metadata, "spec": spec}


def copy_of(pod: Object, name: str, namespace: str | None = None) -> Object:
    """As a restore makes it, or `kubectl debug --copy-to` when it keeps labels and annotations."""
    kept = {key: value for key, value in pod["metadata"].items() if key in ("labels", "annotations", "finalizers")}
    metadata = kept | {"name": name, "namespace": namespace or pod["metadata"]["namespace"]}
    spec = {key: value for key, value in pod["spec"].items() if key != "nodeName"}
    return deepcopy({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})


def local_disk(api: Api, name: str, namespace: str, node: str, *, bound: bool = True) -> Object:
    """Create a volume on one node with its claim, and return the entry for `volumes`. Unbound, it waits for a pod."""
    storage_class = {"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"}
    api.create({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": name}} | storage_class)
    common, size = {"storageClassName": name, "accessModes": ["ReadWriteOnce"]}, {"storage": "1Gi"}
    on_node = {"required": any_of(("kubernetes.io/hostname", node))}
    volume = common | {"capacity": size, "local": {"path": "/mnt/disk"}, "nodeAffinity": on_node}
    api.create({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": volume})
    claim = common | {"resources": {"requests": size}} | ({"volumeName": name} if bound else {})
    metadata = {"name": name, "namespace": namespace}
    api.create({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": claim})
    if bound:
        api.wait_for_phase("PersistentVolumeClaim", name, "Bound", namespace)
    return {"name": name, "persistentVolumeClaim": {"claimName": name}}


def any_of(*labels: tuple[str, str]) -> Object:
    """A node selector with one ORed term for each label."""
    tests = [{"key": key, "operator": "In", "values": [value]} for key, value in labels]
    return {"nodeSelectorTerms": [{"matchExpressions": [test]} for test in tests]}


def _template(name: str, claims: vms.Claims, cpu: int, **spec: object) -> Object:
    metadata = vms.consumer(claims)
    metadata["labels"]["app"] = name
    return {"metadata": metadata, "spec": objects.pod(name, {"cpu": cpu} if cpu else None, **spec)["spec"]}


def add_priority_class(api: Api, name: str, **fields: object) -> Object:
    """Returns the field that gives a pod this priority."""
    api.create({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}} | fields)
    return {"priorityClassName": name}
