"""The doctor's check that each class sells one kind of hardware, and that each node's kind is sold."""

from collections.abc import Iterator
from itertools import combinations

from gpuhold.api.catalog import GPUClass
from gpuhold.api.hardware import Offer, are_different
from gpuhold.api.nodes import Node
from gpuhold.api.scheduling import matches
from gpuhold.cli.checks.findings import RUN_CATALOG, RUN_ONBOARD, Finding, Level, Problem, findings_of
from gpuhold.cli.output import some
from gpuhold.rules.cache.view import View


def check_hardware(view: View) -> list[Finding]:
    problems = (each for _, gpu_class in sorted(view.classes.items()) for each in _problems(view, gpu_class))
    # Several classes can pass over the same nodes.
    return findings_of("hardware", dict.fromkeys(problems), "no class is known to mix hardware, or to pass any over")


def _problems(view: View, gpu_class: GPUClass) -> Iterator[Problem]:
    resource, selector = gpu_class.resource, gpu_class.spec.node_selector
    offering = (node for name, node in sorted(view.nodes.items()) if view.supply.served(name, resource))
    nodes = [] if gpu_class.deleted else [node for node in offering if matches(selector, node.labels)]
    if mixing := tuple(node.name for node in nodes if _mixes(view, node, resource)):
        message = f"different hardware shares the name {resource}, and kubelet hands out either: {some(mixing)}"
        yield Problem(Level.FAULT, message, "give each kind a resource name of its own in the device plugin", mixing)
    nodes = [node for node in nodes if node.name not in mixing]
    if gpu_class.spec.hardware:
        yield from _passed_over(view, gpu_class, [node for node in nodes if not view.serving.selecting(node, resource)])
    elif view.serving.is_mixed(gpu_class.name) and len(sorts := _by_sort(view, nodes, resource)) > 1:
        fix = (
            f"list a class for each in catalog_classes, with that hardware, and {RUN_CATALOG}. "
            f"Claims of {gpu_class.name} on the other hardware then move or turn Lost"
        )
        yield Problem(Level.FAULT, f"{gpu_class.name} sells {_listed(sorts)}", fix, (gpu_class.name,))


def _passed_over(view: View, gpu_class: GPUClass, unsold: list[Node]) -> Iterator[Problem]:
    resource = gpu_class.resource
    different = [node for node in unsold if view.serving.other_hardware(node.name, gpu_class, resource)]
    if different:
        message = f"no class of {resource} sells {_listed(_by_sort(view, different, resource))}"
        fix = f"list a class with that hardware in catalog_classes, and {RUN_CATALOG}"
        yield Problem(Level.WARNING, message, fix, tuple(node.name for node in different))
    if unknown := tuple(node.name for node in unsold if node not in different):
        message = f"no new holds of {gpu_class.name}, since not all of its hardware is reported: {some(unknown)}"
        fix = f"{RUN_ONBOARD} to upgrade their agents, or take what they cannot read out of the class's hardware"
        yield Problem(Level.WARNING, message, fix, unknown)


def _mixes(view: View, node: Node, resource: str) -> bool:
    return any(are_different(*pair) for pair in combinations(view.supply.offers(node.name, resource), 2))


def _by_sort(view: View, nodes: list[Node], resource: str) -> dict[str, list[str]]:
    """Node names, by hardware as a class would give it."""
    sorts: dict[str, list[str]] = {}
    for node in nodes:
        for offer in view.supply.offers(node.name, resource):
            sorts.setdefault(_described(offer), []).append(node.name)
    return sorts


def _described(offer: Offer) -> str:
    fields = {"model": offer.model, "unit": offer.unit, "per_card": offer.per_card, "memory": offer.memory}
    return "{" + ", ".join(f"{name}: {value}" for name, value in fields.items() if value) + "}"


def _listed(sorts: dict[str, list[str]]) -> str:
    return " and ".join(f"{sort} on {some(nodes, 3)}" for sort, nodes in sorts.items())
