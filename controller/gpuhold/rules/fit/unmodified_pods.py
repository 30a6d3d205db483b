"""Where a pod that names no claim gets its GPUs: from a reservation of its namespace, or on demand from a class."""

from collections.abc import Iterable, Mapping
from itertools import chain
from typing import NamedTuple

from gpuhold.api import names
from gpuhold.api.catalog import GPUClass
from gpuhold.api.meta import object_key
from gpuhold.api.pods import Constraints
from gpuhold.api.reservations import Reservation
from gpuhold.api.scheduling import any_term_admits, matches
from gpuhold.rules.cache.view import View
from gpuhold.rules.fit.claimed import UnusableError
from gpuhold.rules.output.refusals import SHARES_DISABLED

_MOST_NAMED = 8


class Wish(NamedTuple):
    """What a new pod says, or a VMI whose launcher is yet to be made."""

    namespace: str
    labels: Mapping[str, str]
    constraints: Constraints
    # By GPU resource name.
    units: Mapping[str, int]
    spot: bool = False

    def label(self, key: str) -> str:
        return self.labels.get(key, "").lower()


class Draws(NamedTuple):
    by_resource: dict[str, Reservation]
    warnings: list[str]


def choose_reservations(view: View, wish: Wish) -> Draws:
    named, draws = wish.label(names.RESERVATION_LABEL), Draws({}, [])
    if named == names.NO_RESERVATION or wish.spot:
        return draws
    if named:
        reservation = _named_reservation(view, wish, named)
        draws.by_resource[view.classes[reservation.class_name].resource] = reservation
    if not view.cluster_settings.publishes_shares:
        return draws
    oldest_first = sorted(view.reservations_in(wish.namespace), key=lambda each: (each.created, each.name))
    for resource, units in wish.units.items():
        if resource in draws.by_resource:
            continue
        matching = [each for each in oldest_first if _is_open_to(view, each, wish, resource)]
        large_enough = [each for each in matching if each.count >= units]
        if large_enough:
            draws.by_resource[resource] = large_enough[0]
        if len(large_enough) > 1:
            draws.warnings.append(
                f"reservations {_listed(large_enough)} all match, and the oldest, {large_enough[0].name}, is used; "
                f"choose with the label {names.RESERVATION_LABEL}"
            )
        if matching and matching[0].count < units:
            draws.warnings.append(f"{_too_small(matching[0], units, resource)}, so it is not used")
    return draws


def choose_class(view: View, wish: Wish, resource: str) -> GPUClass:
    offering = view.serving.classes_by_resource.get(resource, {})
    if named := wish.label(names.CLASS_LABEL):
        if named in offering:
            return offering[named]
        if named not in view.classes or view.classes[named].resource not in wish.units:
            choices = f"those of {resource} are {_listed(offering.values())}" if offering else "none offers that"
            message = f"the label {names.CLASS_LABEL} names {named}, which is no class of {resource}; {choices}"
            raise UnusableError(message, provisional=True, reason=names.Reason.CLASS_NOT_FOUND)
    on_sale = sorted((each for each in offering.values() if not each.deleted), key=lambda each: each.name)
    allowed = [each for each in on_sale if _has_allowed_node(view, each, wish.constraints, {})]
    allowed = [each for each in allowed if wish.spot and each.spec.spot] or allowed
    defaults = [each for each in allowed if each.spec.default]
    for candidates in (allowed, defaults):
        if len(candidates) == 1:
            return candidates[0]
    if allowed:
        raise UnusableError(
            f"several classes offer {resource}; choose one with the label {names.CLASS_LABEL}: {_listed(allowed)}"
        )
    if on_sale:
        message = (
            f"no node with {resource} suits the nodeSelector and affinity; relax them, or to wait for such a node "
            f"choose a class with the label {names.CLASS_LABEL}: {_listed(on_sale)}"
        )
        raise UnusableError(message, provisional=True)
    message = f"no GPUClass sells {resource}; 'kubectl get gpuclasses -o wide' lists the resources on sale"
    raise UnusableError(message, provisional=True, reason=names.Reason.CLASS_NOT_FOUND)


def _named_reservation(view: View, wish: Wish, name: str) -> Reservation:
    def refuse(problem: str) -> UnusableError:
        return UnusableError(f"label {names.RESERVATION_LABEL}: {problem}", provisional=True)

    reservation = view.reservations.get(object_key(wish.namespace, name))
    if not reservation:
        raise refuse(f"namespace {wish.namespace} has no reservation {name}; create it first, or correct the name")
    if reservation.deleted:
        raise refuse(f"reservation {name} is being deleted; name another, or write {names.NO_RESERVATION}")
    if reservation.closed_at:
        raise refuse(f"reservation {name} has expired; name another, or write {names.NO_RESERVATION}")
    if not view.cluster_settings.publishes_shares:
        raise refuse(SHARES_DISABLED.message)
    gpu_class = view.classes.get(reservation.class_name)
    if not gpu_class:
        raise refuse(f"reservation {name} is of class {reservation.class_name}, which does not exist; name another")
    if gpu_class.resource not in wish.units:
        raise refuse(f"reservation {name} holds {gpu_class.resource}; ask for that, or remove the label")
    if (units := wish.units[gpu_class.resource]) > reservation.count:
        raise refuse(f"{_too_small(reservation, units, gpu_class.resource)}; ask for fewer, or name another")
    return reservation


def _is_open_to(view: View, reservation: Reservation, wish: Wish, resource: str) -> bool:
    gpu_class = view.classes.get(reservation.class_name)
    if reservation.closed_at or reservation.is_for_later or not gpu_class or gpu_class.resource != resource:
        return False
    named = view.classes.get(wish.label(names.CLASS_LABEL))
    is_for_another_resource = named is not None and named.resource != resource and named.resource in wish.units
    if wish.label(names.CLASS_LABEL) not in ("", gpu_class.name) and not is_for_another_resource:
        return False
    if not reservation.pod_selector.admits(wish.labels):
        return False
    if not (wish.constraints.node_selector or wish.constraints.terms):
        return True
    nodes = {block.node for block in view.blocks_of(reservation.key) if block.holds and not block.deleted}
    if nodes and reservation.status.replicas >= reservation.replicas:
        return any(_allows(view, wish.constraints, node) for node in nodes)
    # Blocks are yet to be placed, and may come to any node of the class.
    return _has_allowed_node(view, gpu_class, wish.constraints, reservation.node_selector)


def _has_allowed_node(view: View, gpu_class: GPUClass, constraints: Constraints, selector: Mapping[str, str]) -> bool:
    """A node that is full, cordoned or down counts too, so that a pod's class does not depend on the moment."""
    others = (
        name
        for name, node in view.nodes.items()
        if gpu_class.resource in view.supply.resources(name)
        and matches(gpu_class.spec.node_selector, node.labels)
        and _allows(view, constraints, name)
        and gpu_class in view.serving.selecting(node, gpu_class.resource)
    )
    serving = (name for name in view.free_units(gpu_class.name).by_node if _allows(view, constraints, name))
    return any(matches(selector, view.nodes[name].labels) for name in chain(serving, others))


def _allows(view: View, constraints: Constraints, name: str) -> bool:
    node = view.nodes.get(name)
    if not node or not matches(constraints.node_selector, node.labels):
        return False
    return any_term_admits(constraints.terms, name, node.labels)


def _too_small(reservation: Reservation, units: int, resource: str) -> str:
    return (
        f"reservation {reservation.name} has blocks of {reservation.count}, and the pod asks for {units} of {resource}"
    )


def _listed(found: Iterable[GPUClass | Reservation]) -> str:
    listed = [each.name for each in found]
    return ", ".join(listed[:_MOST_NAMED]) + (" and others" if len(listed) > _MOST_NAMED else "")
