"""Builders for KubeVirt's objects, and the metadata that makes a VMI or a pod a consumer of claims."""

import json
from collections.abc import Mapping, Sequence
from copy import deepcopy

from lab.api import Api, Object
from lab.objects import namespace as namespace_object

API_VERSION = "kubevirt.io/v1"
KUBEVIRT_NAMESPACE = "kubevirt"
CONTROLLER_ACCOUNT = "kubevirt-controller"
# Launchers run only on nodes with this label.
SCHEDULABLE = {"kubevirt.io/schedulable": "true"}
TEMPORARY_POD = "kubevirt.io/ephemeral-provisioning"
PHASE_HISTORY = "phaseTransitionTimestamps"
# CDI's mark on a DataVolume's volume claim.
IMPORT_PHASE = "cdi.kubevirt.io/storage.pod.phase"

Claims = Sequence[str | Object]


def template_claim(class_name: str, count: int = 1) -> Object:
    return {"claimTemplate": {"className": class_name, "count": count}}


def consumer(claims: Claims) -> Object:
    """The labels and annotations that name these claims or `template_claim`s: `pod("p", **consumer(["train"]))`."""
    items = [{"claim": item} if isinstance(item, str) else item for item in claims]
    metadata = {
        "labels": {"gpu.cozystack.io/claim-reference": "true"},
        "annotations": {"gpu.cozystack.io/claims": json.dumps(items)},
    }
    return metadata if items else {}


def vmi(
    name: str, claims: Claims = (), *, namespace: str = "default", gpus: Sequence[str] = (), **spec: object
) -> Object:
    """`gpus` are resource names that it asks for itself. Further keywords become fields of `spec`."""
    entries = [{"name": f"own-{number}", "deviceName": resource} for number, resource in enumerate(gpus)]
    return {
        "apiVersion": API_VERSION,
        "kind": "VirtualMachineInstance",
        "metadata": {"name": name, "namespace": namespace, **consumer(claims)},
        "spec": {"domain": {"devices": {"gpus": entries} if entries else {}}, **spec},
    }


def vm(
    name: str, claims: Claims = (), *, namespace: str = "default", run_strategy: str = "Always", **spec: object
) -> Object:
    """Further keywords become fields of its VMI's `spec`."""
    template = {"metadata": consumer(claims), "spec": {"domain": {"devices": {}}, **spec}}
    return {
        "apiVersion": API_VERSION,
        "kind": "VirtualMachine",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"runStrategy": run_strategy, "template": template},
    }


def kubevirt(
    *, pci: Mapping[str, str] | None = None, mdev: Sequence[str] = (), namespace: str = KUBEVIRT_NAMESPACE
) -> Object:
    """`pci` maps resource names to selectors such as 10DE:26B9. With neither list there is no table at all."""
    table = {
        "pciHostDevices": [{"resourceName": name, "pciVendorSelector": ids} for name, ids in (pci or {}).items()],
        "mediatedDevices": [{"resourceName": name, "mdevNameSelector": name.partition("/")[2]} for name in mdev],
    }
    return {
        "apiVersion": API_VERSION,
        "kind": "KubeVirt",
        "metadata": {"name": "kubevirt", "namespace": namespace},
        "spec": {"configuration": {"permittedHostDevices": table} if pci is not None or mdev else {}},
    }


def controller_user(namespace: str = KUBEVIRT_NAMESPACE) -> str:
    return f"system:serviceaccount:{namespace}:{CONTROLLER_ACCOUNT}"


def deploy_kubevirt(api: Api, namespace: str = KUBEVIRT_NAMESPACE) -> None:
    """Create the KubeVirt object, and virt-controller's ServiceAccount with its rights. The CRDs must exist."""
    rbac = "rbac.authorization.k8s.io"
    account = {"name": CONTROLLER_ACCOUNT, "namespace": namespace}
    named = {"apiVersion": f"{rbac}/v1", "metadata": {"name": CONTROLLER_ACCOUNT}}
    rules = [
        {"apiGroups": [""], "resources": ["pods", "pods/finalizers", "persistentvolumeclaims"], "verbs": ["*"]},
        {"apiGroups": ["kubevirt.io"], "resources": ["*"], "verbs": ["*"]},
    ]
    binding = {
        "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": CONTROLLER_ACCOUNT},
        "subjects": [{"kind": "ServiceAccount", **account}],
    }
    api.apply(namespace_object(namespace))
    api.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account})
    api.apply(named | {"kind": "ClusterRole", "rules": rules})
    api.apply(named | {"kind": "ClusterRoleBinding"} | binding)
    api.apply(kubevirt(namespace=namespace))


def controlled_by(owner: Object) -> list[Object]:
    identity = {key: owner["metadata"][key] for key in ("name", "uid")}
    return [
        {"apiVersion": API_VERSION, "kind": owner["kind"], **identity, "controller": True, "blockOwnerDeletion": True}
    ]


def launcher_pod(instance: Object, *, temporary: bool = False) -> Object:
    """The pod that virt-controller renders for a stored VMI, or its temporary WaitForFirstConsumer twin."""
    metadata, spec = instance["metadata"], deepcopy(instance["spec"])
    requests: dict[str, str] = {}
    for name in device_names(instance):
        requests[name] = str(int(requests.get(name, 0)) + 1)
    resources = {side: requests | spec["domain"].get("resources", {}).get(side, {}) for side in ("limits", "requests")}
    labels = metadata.get("labels", {}) | {
        "kubevirt.io": "virt-launcher",
        "kubevirt.io/created-by": metadata["uid"],
        "vm.kubevirt.io/name": spec.get("hostname", metadata["name"]),
    }
    annotations = {key: text for key, text in metadata.get("annotations", {}).items() if not key.startswith("kubectl.")}
    annotations |= {"kubevirt.io/domain": metadata["name"]} | ({TEMPORARY_POD: "true"} if temporary else {})
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "generateName": f"virt-launcher-{metadata['name']}-",
            "namespace": metadata["namespace"],
            "labels": labels,
            "annotations": annotations,
            "ownerReferences": controlled_by(instance),
        },
        "spec": {
            "restartPolicy": "Never",
            "containers": [{"name": "compute", "image": "virt-launcher", "resources": resources}],
            "nodeSelector": spec.get("nodeSelector", {}) | SCHEDULABLE,
            "volumes": list(filter(None, map(_pod_volume, spec.get("volumes", [])))),
            **{field: spec[field] for field in ("affinity", "tolerations", "priorityClassName") if field in spec},
        },
    }


def migration_target(instance: Object) -> Object:
    """A second launcher, for any node but the first one's."""
    target = launcher_pod(instance)
    target["metadata"]["labels"]["kubevirt.io/migrationJobUID"] = "job"
    source = {"matchLabels": {"kubevirt.io/created-by": instance["metadata"]["uid"]}}
    apart = [{"labelSelector": source, "topologyKey": "kubernetes.io/hostname"}]
    affinity = target["spec"].setdefault("affinity", {})
    affinity["podAntiAffinity"] = {"requiredDuringSchedulingIgnoredDuringExecution": apart}
    return target


def data_volume(name: str) -> Object:
    """The entry for a VM's `volumes`. The lab has no CDI, so the volume claim of that name stands for it."""
    return {"name": name, "dataVolume": {"name": name}}


def set_importing(api: Api, name: str, namespace: str, importing: bool) -> None:
    """As CDI marks the volume claim of a `data_volume`."""
    mark = {IMPORT_PHASE: "Running" if importing else "Succeeded"}
    api.patch("PersistentVolumeClaim", name, {"metadata": {"annotations": mark}}, namespace)


def device_names(instance: Object) -> list[str]:
    devices = instance["spec"]["domain"].get("devices", {})
    entries = devices.get("gpus", []) + devices.get("hostDevices", [])
    return [entry["deviceName"] for entry in entries if "deviceName" in entry]


def _pod_volume(volume: Object) -> Object | None:
    if "dataVolume" in volume:
        return {"name": volume["name"], "persistentVolumeClaim": {"claimName": volume["dataVolume"]["name"]}}
    return volume if "persistentVolumeClaim" in volume else None
