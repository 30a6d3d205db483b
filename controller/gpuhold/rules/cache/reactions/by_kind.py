"""The reaction to each kind that is watched."""

from collections.abc import Callable
from typing import Any, NamedTuple

from gpuhold.api import kinds
from gpuhold.rules.cache.reactions import budgets, catalog, claims, consumers, nodes, reservations, spot, vms, volumes
from gpuhold.rules.cache.reactions.update import Update


class Reaction(NamedTuple):
    # Takes the old and the new object.
    run: Callable[[Update, Any, Any], None]
    # The binder seldom writes this kind, so a new version that reads the same is ignored unless a write waits for it.
    read_only: bool = False


REACTIONS = {
    kinds.CLAIM: Reaction(claims.claim_changed),
    kinds.RESERVATION: Reaction(reservations.reservation_changed),
    kinds.WORKLOAD: Reaction(claims.workload_changed),
    kinds.WORKLOAD_MONITOR: Reaction(claims.monitor_changed),
    kinds.CLASS: Reaction(catalog.class_changed),
    kinds.SETTINGS: Reaction(catalog.settings_changed),
    kinds.CONFIG_MAP: Reaction(catalog.settings_changed),
    kinds.KUBEVIRT: Reaction(catalog.kubevirt_changed, read_only=True),
    kinds.NODE: Reaction(nodes.node_changed, read_only=True),
    kinds.GPU_NODE: Reaction(nodes.gpu_node_changed),
    kinds.POD: Reaction(consumers.pod_changed),
    kinds.DISRUPTION_BUDGET: Reaction(spot.disruption_budget_changed, read_only=True),
    kinds.VMI: Reaction(vms.vmi_changed),
    kinds.VM: Reaction(vms.vm_changed, read_only=True),
    kinds.VOLUME: Reaction(volumes.volume_changed, read_only=True),
    kinds.VOLUME_CLAIM: Reaction(volumes.volume_claim_changed, read_only=True),
    kinds.NAMESPACE: Reaction(budgets.namespace_changed, read_only=True),
    kinds.BUDGET: Reaction(budgets.budget_changed),
    kinds.ACCOUNT: Reaction(budgets.account_changed),
    kinds.HELM_RELEASE: Reaction(budgets.tenant_changed, read_only=True),
}
