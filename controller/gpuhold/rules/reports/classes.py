"""A GPUClass's finalizer and status. Every user may read a class, so it names no node and no tenant."""

from collections.abc import Iterator

from gpuhold.api import names
from gpuhold.api.catalog import ClassStatus, GPUClass, PlaceInLine
from gpuhold.rules.cache.ledger import EVERYWHERE, ClassUse
from gpuhold.rules.cache.queues import place_in_line, units_on_sale
from gpuhold.rules.cache.view import View
from gpuhold.rules.output.conditions import fault_conditions
from gpuhold.rules.output.writes import Write, add_finalizer, remove_finalizer, report_status
from gpuhold.rules.reports.context import ReportContext


def report_class(context: ReportContext, name: str) -> Iterator[Write]:
    view = context.view
    gpu_class = view.classes.get(name)
    if not gpu_class:
        return
    if not gpu_class.deleted and not gpu_class.has_finalizer:
        yield add_finalizer(gpu_class, gpu_class.finalizers, names.CLASS_FINALIZER)
    elif gpu_class.deleted and gpu_class.has_finalizer and not view.ledger.used(EVERYWHERE, ClassUse(name)):
        yield remove_finalizer(gpu_class, gpu_class.finalizers, names.CLASS_FINALIZER)
    else:
        faults = {condition: find(view, gpu_class) for condition, find in _FAULTS.items()}
        conditions = fault_conditions(gpu_class.status.conditions, faults, context.now)
        former = tuple(sorted(filter(view.ledger.is_in_use, gpu_class.former_resources)))
        status = ClassStatus(
            *units_on_sale(view, name), conditions, gpu_class.resource, former or None, _queue(view, name) or None
        )
        if status != gpu_class.status:
            yield report_status(gpu_class, status)


def _queue(view: View, name: str) -> tuple[PlaceInLine, ...]:
    """Each tenant finds its own place in this, so the line can move without a write to every waiting claim."""
    return tuple(place_in_line(view, rank) for rank in view.lines.of(name)[: names.PLACES_SHOWN])


def _loss(view: View, gpu_class: GPUClass) -> str:
    if any(gpu_class.resource in resources for resources in view.expected_units.values()):
        return f"a node has lost units of {gpu_class.resource}; its GPUNode says more"
    return ""


def _conflict(view: View, gpu_class: GPUClass) -> str:
    groups = (group for groups in view.serving.conflicts.values() for group in groups if gpu_class.name in group)
    if others := sorted(set().union(*groups) - {gpu_class.name}):
        return (
            f"{gpu_class.resource} is also offered by {', '.join(others)} on the same nodes, which take no new holds; "
            "give the classes nodeSelectors that do not overlap"
        )
    return ""


def _not_permitted(view: View, gpu_class: GPUClass) -> str:
    if gpu_class.spec.mode != "container" and not view.kubevirt_permits(gpu_class.resource):
        return f"VMs cannot use {gpu_class.resource}; add it to KubeVirt's permittedHostDevices"
    return ""


def _mixed(view: View, gpu_class: GPUClass) -> str:
    if not gpu_class.spec.hardware and view.serving.is_mixed(gpu_class.name):
        return f"its nodes offer different hardware as {gpu_class.resource}; set spec.hardware to what the class sells"
    return ""


_FAULTS = {
    names.LOST_CAPACITY: _loss,
    names.NAME_CONFLICT: _conflict,
    names.NAME_NOT_PERMITTED: _not_permitted,
    names.MIXED_HARDWARE: _mixed,
}
