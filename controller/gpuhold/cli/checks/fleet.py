"""The doctor's checks of the nodes."""

from collections.abc import Iterator

from gpuhold.api import names
from gpuhold.api.meta import find_condition
from gpuhold.api.nodes import Node
from gpuhold.cli.checks.findings import RUN_ONBOARD, Finding, Level, Problem, findings_of
from gpuhold.cli.output import plural, some
from gpuhold.cli.views.occupancy import gpu_names, occupancies
from gpuhold.rules.cache.missing_units import working_units
from gpuhold.rules.cache.view import View


def check_fleet(view: View) -> list[Finding]:
    gpus, reports = gpu_names(view), plural(len(view.gpu_nodes), "GPUNode")
    return [
        *findings_of("inventory", _inventory(view, gpus), f"{reports}; no GPU node lacks one"),
        *findings_of("capacity", _losses(view, gpus), "no GPU is lost"),
    ]


def _inventory(view: View, gpus: set[str]) -> Iterator[Problem]:
    # A host that is down cannot report, and has the other check.
    in_service = (name for name, node in sorted(view.nodes.items()) if node.ready and not _retired(view, node))
    unreported = [name for name in in_service if name not in view.gpu_nodes]
    if missing := tuple(name for name in unreported if any(view.supply.installed(name).get(each) for each in gpus)):
        message = f"no GPUNode, so a lost card would go unnoticed: {some(missing)}"
        fix = f"{RUN_ONBOARD} with these hosts in the inventory, or retire them with 'kubectl cordon'"
        yield Problem(Level.FAULT, message, fix, missing)
    elif not view.gpu_nodes:
        yield Problem(Level.WARNING, "no host has reported GPUs", RUN_ONBOARD)


def _retired(view: View, node: Node) -> bool:
    return node.cordoned and not any(claim.holds for claim in view.claims_on(node.name))


def _losses(view: View, gpus: set[str]) -> Iterator[Problem]:
    for name, node in sorted(view.nodes.items()):
        if not view.is_under_maintenance(name):
            yield from _loss(view, node, gpus)
    if claims := tuple(sorted(key for key, claim in view.claims.items() if claim.lost)):
        fix = "repair or add a node, or have them released; 'kubectl gpu explain CLAIM' shows what each needs"
        yield Problem(Level.FAULT, f"Lost claims: {some(claims)}", fix, claims)


def _loss(view: View, node: Node, gpus: set[str]) -> Iterator[Problem]:
    """A fault while it costs a hold. One that was accepted, or that no hold felt, only leaves less to sell."""
    name, report = node.name, view.gpu_nodes.get(node.name)
    condition = find_condition(report.conditions, names.LOST_CAPACITY) if report else None
    repair = f"repair it ('kubectl gpu nodes {name}' shows its cards)"
    if condition and condition.status == "True":
        fix = f"{repair}, or accept the loss with 'kubectl delete gpunode {name}'"
        yield Problem(Level.FAULT, f"{name}: {condition.message.partition(';')[0]}", fix, (name,))
    elif lost := {resource: each for resource, each in occupancies(view, node, gpus).items() if each.lost}:
        units = ", ".join(f"{each.lost} of {resource}" for resource, each in lost.items())
        message = f"{name} has lost {units}{'' if node.ready else ' (not Ready)'}"
        if any(each.running + each.idle > working_units(view, node, resource) for resource, each in lost.items()):
            yield Problem(Level.FAULT, message, repair, (name,))
        else:
            retire = (
                "take the card out and restart its device plugin" if node.ready else f"run 'kubectl delete node {name}'"
            )
            yield Problem(Level.WARNING, f"{message}; no hold depends on that", f"{repair}, or {retire}", (name,))
