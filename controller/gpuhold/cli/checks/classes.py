"""The doctor's checks of the classes."""

from collections.abc import Iterator

from gpuhold.api.catalog import GPUClass
from gpuhold.api.scheduling import matches
from gpuhold.cli.checks.findings import RUN_CATALOG, Finding, Level, Problem, findings_of
from gpuhold.cli.output import plural, some
from gpuhold.cli.views.occupancy import gpu_names
from gpuhold.rules.cache.view import View


def check_classes(view: View) -> list[Finding]:
    return [
        *findings_of("classes", _unusable(view), f"{plural(len(view.classes), 'class')}, each served by a node"),
        *findings_of("conflicts", _conflicts(view), "no two classes share a resource name on a node"),
    ]


def _unusable(view: View) -> Iterator[Problem]:
    if not view.classes:
        yield Problem(Level.WARNING, "there is nothing to order", RUN_CATALOG)
    for name, gpu_class in sorted(view.classes.items()):
        resource = gpu_class.resource
        if not gpu_class.deleted and not any(
            view.supply.served(node, resource) for node in view.free_units(name).by_node
        ):
            cause, fix = _why_unserved(view, gpu_class)
            level = Level.WARNING if _has_node_under_maintenance(view, gpu_class) else Level.FAULT
            yield Problem(level, f"no node serves {name}: {cause}", fix, (name,))
        if gpu_class.spec.mode != "container" and not view.kubevirt_permits(resource):
            fix = f"add {resource} to KubeVirt's permittedHostDevices"
            yield Problem(Level.FAULT, f"KubeVirt does not permit {name}, so VMs cannot use it", fix, (name,))


def _has_node_under_maintenance(view: View, gpu_class: GPUClass) -> bool:
    nodes = (view.nodes[name] for name in view.maintenances)
    return any(gpu_class in view.serving.selecting(node, gpu_class.resource) for node in nodes)


def _why_unserved(view: View, gpu_class: GPUClass) -> tuple[str, str]:
    resource, selector = gpu_class.resource, gpu_class.spec.node_selector
    offering = [node for name, node in sorted(view.nodes.items()) if view.supply.served(name, resource)]
    if not offering:
        cause = f"none offers {resource}"
        if unsold := _unsold_resources(view):
            cause += f", and no class sells {some(unsold)}"
        return cause, "start its device plugin, or correct the class's resourceName"
    selected = [node for node in offering if matches(selector, node.labels)]
    refusals = [(list(view.serving.obstacles(node, gpu_class)), node.name) for node in selected or offering]
    obstacles, nearest = min(
        refusals, key=lambda each: (bool(view.serving.other_hardware(each[1], gpu_class, resource)), len(each[0]))
    )
    cause = f"the nearest is {nearest} ({'; '.join(each.problem for each in obstacles)})"
    if selected:
        return cause, ", and ".join(each.fix for each in obstacles)
    # Labelling that node could sell other cards under this class, or take the node from its own class.
    delete = f"run 'kubectl delete gpuclass {gpu_class.name}'"
    return cause, f"add a node that the class's nodeSelector selects, correct that selector, or {delete}"


def _unsold_resources(view: View) -> set[str]:
    offered = (each for name in view.nodes for each in view.supply.resources(name) if view.supply.served(name, each))
    return gpu_names(view).intersection(offered).difference(view.serving.classes_by_resource)


def _conflicts(view: View) -> Iterator[Problem]:
    nodes_by_rivals: dict[str, list[str]] = {}
    for node, groups in sorted(view.serving.conflicts.items()):
        for group in groups:
            nodes_by_rivals.setdefault(" and ".join(group), []).append(node)
    for rivals, nodes in nodes_by_rivals.items():
        message = f"classes {rivals} share a resource name on {some(nodes)}, where neither gets new holds"
        yield Problem(Level.FAULT, message, "give them nodeSelectors that do not overlap, or delete one", tuple(nodes))
