"""The status of classes, GPUNodes and budgets."""

from collections.abc import Mapping
from datetime import datetime

from gpuhold.api import names
from gpuhold.api.catalog import Budget, ClassStatus, GPUClass
from gpuhold.api.nodes import GPUNode
from gpuhold.rules.ledger import BUDGET_SCOPE, EVERYWHERE, Scope
from gpuhold.rules.status import conditions
from gpuhold.rules.store import Store
from gpuhold.rules.writes import Write, patch_status, replacing, set_finalizer

Expected = Mapping[str, Mapping[str, int]]

_REASONS = {
    names.LOST_CAPACITY: "NodeLostCapacity",
    names.NAME_CONFLICT: "SharedResourceName",
    names.NAME_NOT_PERMITTED: "NotInPermittedHostDevices",
}


def _faults(messages: dict[str, str]) -> list[tuple[str, bool, str, str]]:
    """A condition applies when it has a message."""
    return [(name, bool(text), _REASONS[name] if text else "None", text) for name, text in messages.items()]


def report_class(store: Store, gpu_class: GPUClass, expected: Expected, now: datetime) -> Write | None:
    needed = not gpu_class.deleted or store.ledger.used(EVERYWHERE, gpu_class.name) > 0
    if needed != gpu_class.protected and not (needed and gpu_class.deleted):
        return set_finalizer(gpu_class, gpu_class.finalizers, names.CLASS_FINALIZER, present=needed)

    # Every user may read a class, so these name no node and carry no count.
    resource = gpu_class.resource
    faults = dict.fromkeys(_REASONS, "")
    if any(resource in resources for resources in expected.values()):
        faults[names.LOST_CAPACITY] = f"a node has lost units of {resource}; its GPUNode says more"
    groups = (group for groups in store.offers.conflicts.values() for group in groups if gpu_class.name in group)
    if others := sorted(set().union(*groups) - {gpu_class.name}):
        faults[names.NAME_CONFLICT] = (
            f"{resource} is also offered by {', '.join(others)} on the same nodes, which take no new holds; "
            "give the classes nodeSelectors that do not overlap"
        )
    if gpu_class.spec.mode != "container" and not store.kubevirt_permits(resource):
        faults[names.NAME_NOT_PERMITTED] = f"VMs cannot use {resource}; add it to KubeVirt's permittedHostDevices"

    pool = store.offers.pool(gpu_class.name)
    status = ClassStatus(pool.total, pool.largest, conditions(gpu_class.status.conditions, _faults(faults), now))
    return None if status == gpu_class.status else patch_status(gpu_class, status, "reported")


def report_node(store: Store, report: GPUNode, expected: Expected, now: datetime) -> Write | None:
    short = dict(expected.get(report.name, {}))
    node = store.nodes.get(report.name)
    faults = {names.LOST_CAPACITY: "", names.NAME_CONFLICT: ""}
    if short and node:
        needs = ", ".join(f"{units} of {resource}" for resource, units in sorted(short.items()))
        problem = f"the node no longer serves {needs}" if node.ready else "the node is not Ready"
        faults[names.LOST_CAPACITY] = f"{problem}; repair it, or delete this GPUNode to accept the loss"
    if groups := store.offers.conflicts.get(report.name):
        rivals = "; ".join(" and ".join(group) for group in sorted(groups))
        faults[names.NAME_CONFLICT] = f"classes {rivals} select this node with one resource name; narrow a nodeSelector"
    wanted = conditions(report.conditions, _faults(faults), now)
    if (wanted, short) == (report.conditions, report.expected):
        return None
    status = {"conditions": wanted, "expected": replacing(report.expected, short) if short else None}
    return patch_status(report, status, "reported")


def report_budget(store: Store, budget: Budget) -> Write | None:
    used = {key: store.ledger.used(Scope(BUDGET_SCOPE, budget.name), key) for key in budget.limits}
    return None if used == budget.used else patch_status(budget, {"used": replacing(budget.used, used)}, "reported")
