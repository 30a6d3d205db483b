"""The doctor's check for a change of resource name that a device plugin, a class or a pod has yet to follow."""

from collections.abc import Iterator

from gpuhold.api.catalog import GPUClass
from gpuhold.api.scheduling import matches
from gpuhold.cli.checks.findings import Finding, Level, Problem, findings_of
from gpuhold.cli.output import some
from gpuhold.cli.views.claims import workload_of
from gpuhold.cli.views.occupancy import new_name
from gpuhold.rules.cache.view import View


def check_renames(view: View) -> list[Finding]:
    problems = [each for _, gpu_class in sorted(view.classes.items()) for each in _half_done(view, gpu_class)]
    return findings_of("renames", [*problems, *_pods_behind(view)], "no change of a resource name is under way")


def _half_done(view: View, gpu_class: GPUClass) -> Iterator[Problem]:
    name, resource = gpu_class.name, gpu_class.resource
    # By the name that those nodes use instead.
    ahead: dict[str, list[str]] = {}
    behind: dict[str, list[str]] = {}
    for _, node in sorted(view.nodes.items()):
        if view.supply.served(node.name, resource) or not matches(gpu_class.spec.node_selector, node.labels):
            continue
        if old := [each for each in sorted(gpu_class.former_resources) if view.supply.served(node.name, each)]:
            behind.setdefault(old[0], []).append(node.name)
        elif new := new_name(view, node, resource):
            ahead.setdefault(new, []).append(node.name)
    for other, nodes in ahead.items():
        message = f"class {name} still sells {resource}, but its cards are now {other} on {some(nodes)}"
        fix = f"rename it on the class's other nodes and set the class's resourceName to {other}, or undo the rename"
        yield Problem(Level.WARNING, message, fix, tuple(nodes))
    for other, nodes in behind.items():
        message = f"class {name} now sells {resource}, but its cards are still {other} on {some(nodes)}"
        fix = f"have their device plugin offer {resource}, or set the class's resourceName back"
        yield Problem(Level.WARNING, message, fix, tuple(nodes))


def _pods_behind(view: View) -> Iterator[Problem]:
    """Only those without a claim matter: a claim's pod is counted once, and gets the new name when it is made again."""
    users: dict[tuple[str, str], list[str]] = {}
    for pod in view.pods.values():
        if (node := view.nodes.get(pod.node)) and not (pod.finished or pod.references or pod.vmi_uid):
            for old in pod.requests:
                if new := new_name(view, node, old):
                    users.setdefault((old, new), []).append(f"{pod.namespace}/{workload_of(pod)}")
    for (old, new), names in sorted(users.items()):
        message = f"running on {old}, which is now {new}, so a replacement would never start: {some(names)}"
        yield Problem(Level.WARNING, message, f"create each again with a claim, or with {new}", tuple(sorted(names)))
