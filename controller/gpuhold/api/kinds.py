"""The kinds we talk to, and their URLs."""

from dataclasses import dataclass, replace
from urllib.parse import quote

from gpuhold.api.names import GROUP


@dataclass(frozen=True, eq=False)
class Kind:
    name: str
    api_version: str
    plural: str

    def path(self, namespace: str = "", name: str = "", subresource: str = "") -> str:
        parts = ["/apis" if "/" in self.api_version else "/api", self.api_version]
        if namespace:
            parts += ["namespaces", quote(namespace, safe="")]
        parts += filter(None, (self.plural, quote(name, safe=""), subresource))
        return "/".join(parts)


_OURS = f"{GROUP}/v1alpha1"

CLASS = Kind("GPUClass", _OURS, "gpuclasses")
CLAIM = Kind("GPUClaim", _OURS, "gpuclaims")
RESERVATION = Kind("GPUReservation", _OURS, "gpureservations")
GPU_NODE = Kind("GPUNode", _OURS, "gpunodes")
BUDGET = Kind("GPUBudget", _OURS, "gpubudgets")
USAGE_RECORD = Kind("GPUUsageRecord", _OURS, "gpuusagerecords")
ACCOUNT = Kind("GPUAccount", _OURS, "gpuaccounts")
SETTINGS = Kind("GPUSettings", _OURS, "gpusettings")

NODE = Kind("Node", "v1", "nodes")
POD = Kind("Pod", "v1", "pods")
NAMESPACE = Kind("Namespace", "v1", "namespaces")
VOLUME = Kind("PersistentVolume", "v1", "persistentvolumes")
VOLUME_CLAIM = Kind("PersistentVolumeClaim", "v1", "persistentvolumeclaims")
DISRUPTION_BUDGET = Kind("PodDisruptionBudget", "policy/v1", "poddisruptionbudgets")
CONFIG_MAP = Kind("ConfigMap", "v1", "configmaps")
EVENT = Kind("Event", "v1", "events")
LEASE = Kind("Lease", "coordination.k8s.io/v1", "leases")
WEBHOOKS = Kind("MutatingWebhookConfiguration", "admissionregistration.k8s.io/v1", "mutatingwebhookconfigurations")

VMI = Kind("VirtualMachineInstance", "kubevirt.io/v1", "virtualmachineinstances")
VM = Kind("VirtualMachine", "kubevirt.io/v1", "virtualmachines")
KUBEVIRT = Kind("KubeVirt", "kubevirt.io/v1", "kubevirts")
HELM_RELEASE = Kind("HelmRelease", "helm.toolkit.fluxcd.io/v2", "helmreleases")
WORKLOAD = Kind("Workload", "cozystack.io/v1alpha1", "workloads")
WORKLOAD_MONITOR = Kind("WorkloadMonitor", "cozystack.io/v1alpha1", "workloadmonitors")

# The same objects as the reports list them, because their own kinds stand for a set of claims or a node's review.
REFUSED_VM = replace(VM)
NODE_SHARES = replace(NODE)
POD_WITH_SHARE = replace(POD)
SPOT_POD = replace(POD)
RESERVATION_USE = replace(RESERVATION)
