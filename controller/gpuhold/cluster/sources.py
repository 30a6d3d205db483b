"""What is watched, and how it is read."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from gpuhold.api import (
    catalog,
    claims,
    cozystack,
    disruption,
    kinds,
    kubevirt,
    names,
    nodes,
    pods,
    reservations,
    usage,
    volumes,
)
from gpuhold.api.kinds import Kind
from gpuhold.api.meta import Object


@dataclass(frozen=True)
class Source:
    kind: Kind
    # Returns None for an object that does not matter.
    decode: Callable[[bytes], Object | None]
    query: Mapping[str, str] = field(default_factory=dict)
    namespace: str = ""
    # Whether a cluster may lack the kind.
    optional: bool = False

    @property
    def path(self) -> str:
        return self.kind.path(self.namespace)


def sources(binder_namespace: str) -> list[Source]:
    return [
        Source(kinds.CLASS, catalog.decode_class),
        Source(kinds.BUDGET, catalog.decode_budget),
        Source(kinds.SETTINGS, catalog.decode_settings, _named(names.SETTINGS_NAME)),
        Source(kinds.CONFIG_MAP, catalog.decode_settings_copy, _named(names.SETTINGS_COPY_NAME), binder_namespace),
        Source(kinds.NAMESPACE, catalog.decode_namespace),
        Source(kinds.NODE, nodes.decode_node),
        Source(kinds.GPU_NODE, nodes.decode_gpu_node),
        Source(kinds.RESERVATION, reservations.decode_reservation),
        Source(kinds.ACCOUNT, usage.decode_account, _named(names.ACCOUNT_NAME)),
        Source(kinds.CLAIM, claims.decode_claim),
        Source(kinds.POD, pods.decode_pod),
        Source(kinds.DISRUPTION_BUDGET, disruption.decode_disruption_budget),
        Source(kinds.VOLUME, volumes.decode_volume),
        Source(kinds.VOLUME_CLAIM, volumes.decode_volume_claim),
        Source(kinds.VMI, kubevirt.decode_vmi, {"labelSelector": names.REFERENCE_LABEL}, optional=True),
        Source(kinds.VM, kubevirt.decode_vm, optional=True),
        Source(kinds.KUBEVIRT, kubevirt.decode_kubevirt, optional=True),
        Source(kinds.HELM_RELEASE, cozystack.decode_tenant, {"labelSelector": cozystack.TENANT_LABEL}, optional=True),
        Source(kinds.WORKLOAD, cozystack.decode_workload, optional=True),
        Source(kinds.WORKLOAD_MONITOR, cozystack.decode_monitor, _named(names.MONITOR_NAME), optional=True),
    ]


def _named(name: str) -> dict[str, str]:
    return {"fieldSelector": f"metadata.name={name}"}
