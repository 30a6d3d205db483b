"""Stand-in CRDs for KubeVirt, Flux and Cozystack: the real names, scopes and subresources, with loose schemas.

stand_ins.install(api, *stand_ins.KUBEVIRT)

`lab.vms` and `lab.tenants` build objects of these kinds.
"""

from lab.api import Api, ApiError, Object
from lab.waiting import wait_for

KUBEVIRT = ("KubeVirt", "VirtualMachine", "VirtualMachineInstance")
FLUX = ("HelmRelease",)
COZYSTACK = ("Workload", "WorkloadMonitor")
ALL = KUBEVIRT + FLUX + COZYSTACK

_ANYTHING: Object = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
_TEXT, _INTEGER = {"type": "string"}, {"type": "integer"}
_WORKLOAD_STATUS = {
    "type": "object",
    "required": ["kind", "resources"],
    "properties": {
        "kind": _TEXT,
        "type": _TEXT,
        "resources": {"type": "object", "additionalProperties": {"x-kubernetes-int-or-string": True}},
        "operational": {"type": "boolean"},
    },
}
_MONITOR_SPEC = {
    "type": "object",
    "required": ["selector"],
    "properties": {
        "selector": {"type": "object", "additionalProperties": _TEXT},
        **dict.fromkeys(("kind", "type", "version"), _TEXT),
        **dict.fromkeys(("replicas", "minReplicas"), _INTEGER),
    },
}
# API version, whether status is a subresource, and the top-level fields.
_KINDS: dict[str, tuple[str, bool, Object]] = {
    "KubeVirt": ("kubevirt.io/v1", True, {"spec": _ANYTHING, "status": _ANYTHING}),
    "VirtualMachine": ("kubevirt.io/v1", True, {"spec": _ANYTHING, "status": _ANYTHING}),
    "VirtualMachineInstance": ("kubevirt.io/v1", False, {"spec": _ANYTHING, "status": _ANYTHING}),
    "HelmRelease": ("helm.toolkit.fluxcd.io/v2", True, {"spec": _ANYTHING, "status": _ANYTHING}),
    "Workload": ("cozystack.io/v1alpha1", False, {"status": _WORKLOAD_STATUS}),
    "WorkloadMonitor": ("cozystack.io/v1alpha1", True, {"spec": _MONITOR_SPEC, "status": _ANYTHING}),
}


def definition(kind: str) -> Object:
    api_version, status_subresource, fields = _KINDS[kind]
    group, version = api_version.split("/")
    served = {
        "name": version,
        "served": True,
        "storage": True,
        "subresources": {"status": {}} if status_subresource else {},
        "schema": {"openAPIV3Schema": {"type": "object", "properties": fields}},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{_plural(kind)}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": _plural(kind)},
            "versions": [served],
        },
    }


def install(api: Api, *kinds: str) -> None:
    """Returns once the kinds are served. Harmless when they already are."""
    for kind in kinds:
        api.apply(definition(kind))
    wait_for(lambda: all(_served(api, kind) for kind in kinds), f"the API server to serve {', '.join(kinds)}")


def remove(api: Api, *kinds: str) -> None:
    """Returns once the kinds, and with them all their objects, are gone."""
    for kind in kinds:
        api.delete("CustomResourceDefinition", definition(kind)["metadata"]["name"])
    for kind in kinds:
        api.wait_gone("CustomResourceDefinition", definition(kind)["metadata"]["name"])
    wait_for(lambda: not any(_served(api, kind) for kind in kinds), f"the end of {', '.join(kinds)}")


def _plural(kind: str) -> str:
    return f"{kind.lower()}s"


def _served(api: Api, kind: str) -> bool:
    try:
        api.list(kind)
    except ApiError as error:
        # A new kind's cache answers 429 until it has filled.
        if error.status in (404, 429):
            return False
        raise
    return True
