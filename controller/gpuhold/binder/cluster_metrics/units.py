"""What one node, class, claim or reservation adds to the gauges."""

from datetime import datetime

from gpuhold.api import usage
from gpuhold.api.catalog import GPUClass
from gpuhold.api.claims import Claim
from gpuhold.api.meta import Condition
from gpuhold.api.names import Reason
from gpuhold.api.nodes import Node
from gpuhold.api.reservations import Reservation
from gpuhold.binder.cluster_metrics import gauges
from gpuhold.binder.cluster_metrics.gauges import Values
from gpuhold.rules.cache.blocks import sort_blocks
from gpuhold.rules.cache.claim_totals import ClaimGroup, group_of
from gpuhold.rules.cache.heartbeats import heartbeat_due
from gpuhold.rules.cache.missing_units import units_when_repaired, working_units
from gpuhold.rules.cache.queues import units_on_sale
from gpuhold.rules.cache.units_in_use import units_in_use
from gpuhold.rules.cache.view import View


def troubled_nodes(view: View) -> dict[str, Node]:
    names = view.node_totals.troubled | view.expected_units.keys()
    return {name: view.nodes[name] for name in names if name in view.nodes}


def count_troubled_node(values: Values, view: View, node: Node, now: datetime) -> None:
    is_maintained, short_of = _is_quiet(view, node.name), view.expected_units.get(node.name, ())
    classes = view.serving.selected.get(node.name, {})
    for resource in short_of:  # kubelet may no longer list it.
        classes = {**classes, **{each.name: resource for each in view.serving.selecting(node, resource)}}
    for class_name, resource in classes.items():
        labels = (class_name,)
        working, whole = working_units(view, node, resource), units_when_repaired(view, node, resource)
        if is_maintained:
            values[gauges.MAINTENANCE][labels] += whole
        elif whole > working:
            values[gauges.MISSING][labels] += whole - working
        if view.ledger.account(node.name, resource).raw:
            values[gauges.RAW][labels] += units_in_use(view, node.name, resource).raw
    for resource in () if is_maintained else short_of:
        for name in view.serving.classes_by_resource.get(resource, ()):
            values[gauges.LOST_CAPACITY][name,] = 1


def count_agent(values: Values, view: View, node: Node, now: datetime) -> None:
    if due := heartbeat_due(view, node):
        values[gauges.AGENTS][()] += 1
        if due < now:
            values[gauges.SILENT_AGENTS][()] += 1


def count_class(values: Values, view: View, gpu_class: GPUClass, now: datetime) -> None:
    labels, on_sale = (gpu_class.name,), units_on_sale(view, gpu_class.name)
    values[gauges.CAPACITY][labels] = view.node_totals.working.get(gpu_class.name, 0)
    values[gauges.FREE][labels] = 0 if gpu_class.deleted else on_sale.free
    values[gauges.LARGEST_ORDER][labels] = 0 if gpu_class.deleted else min(on_sale.largest, gpu_class.max_count)
    values[gauges.EARMARKED][labels] = view.free_units(gpu_class.name).total - on_sale.free


def count_claims(values: Values, view: View, total: tuple[ClaimGroup, int], now: datetime) -> None:
    _count_units(values, *total)


def count_block(values: Values, view: View, block: Claim, now: datetime) -> None:
    if not view.is_tentative(block):
        _count_units(values, group_of(block, in_use=view.is_in_use(block)), block.count)


def count_waiting_claim(values: Values, view: View, claim: Claim, now: datetime) -> None:
    if (waiting := claim.waiting) and claim.class_name in view.classes and not view.is_tentative(claim):
        _count_wait(values, claim.class_name, claim.count, waiting)
        if not (claim.holds and _is_quiet(view, claim.node)):
            _time_wait(values, claim.class_name, waiting, now)


def count_reservation(values: Values, view: View, reservation: Reservation, now: datetime) -> None:
    if reservation.class_name not in view.classes:
        return
    labels = (reservation.namespace, reservation.class_name)
    replicas = 0 if reservation.closed_at else reservation.replicas
    is_for_later = reservation.lifetime.starts_after(now)
    booked = min(reservation.booked_blocks, replicas) if is_for_later else 0
    values[gauges.WANTED][labels] += 0 if is_for_later else replicas * reservation.count
    values[gauges.RESERVED][labels] += 0 if reservation.restored else reservation.status.held_units
    values[gauges.DRAWN][labels] += view.carriers.used(reservation.key)
    values[gauges.BOOKED][reservation.class_name,] += booked * reservation.count
    if waiting := reservation.waiting:
        values[gauges.AT_RISK][labels] += waiting.reason == Reason.BOOKING_AT_RISK
        # A Lost block waits as a claim.
        if (lacking := replicas - booked - len(sort_blocks(view, reservation.key).granted)) > 0:
            _count_wait(values, reservation.class_name, lacking * reservation.count, waiting)
            _time_wait(values, reservation.class_name, waiting, now)


def _count_units(values: Values, group: ClaimGroup, units: int) -> None:
    of_class, of_namespace = (group.class_name,), (group.namespace, group.class_name)
    if group.holds and group.usage_type == usage.SPOT:
        values[gauges.SPOT][of_class] += units
    elif group.holds:
        values[gauges.BOUND][of_class] += units
        values[gauges.HELD][of_namespace] += units
        if group.usage_type == usage.ON_DEMAND:
            values[gauges.ON_DEMAND][of_class] += units
        if group.in_use:
            values[gauges.ATTACHED][of_namespace] += units
    elif group.lost:
        values[gauges.LOST][of_class] += units


def _is_quiet(view: View, node: str) -> bool:
    """A maintenance whose end cannot be read would hide a dead node for ever, so that one silences no alert."""
    return view.is_under_maintenance(node) and view.maintenances[node].until is not None


def _count_wait(values: Values, class_name: str, units: int, waiting: Condition) -> None:
    values[gauges.WAITING][class_name,] += units
    values[gauges.WAITING_ORDERS][class_name, waiting.reason] += 1


def _time_wait(values: Values, class_name: str, waiting: Condition, now: datetime) -> None:
    seconds = int((now - (waiting.last_transition_time or now)).total_seconds())
    values[gauges.LONGEST_WAIT][class_name,] = max(values[gauges.LONGEST_WAIT][class_name,], seconds)
