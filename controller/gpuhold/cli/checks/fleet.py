"""The doctor's checks of nodes, classes and workloads."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from msgspec import convert
from msgspec.json import decode

from gpuhold.api import names
from gpuhold.api.meta import Metadata, find_condition
from gpuhold.api.references import references_of
from gpuhold.cli.checks.findings import Finding, Level
from gpuhold.cli.output import plural, some
from gpuhold.cli.views.claims import workload_of
from gpuhold.cli.views.occupancy import gpu_names, gpu_requests, occupancies, setting
from gpuhold.rules.cache.view import View

_ONBOARD = "run 'ansible-playbook gpuhold.k8s.onboard' with these hosts in the inventory"


class RawVM(NamedTuple):
    """A VM without claims that asks for devices. A stopped one has no pod to show it."""

    namespace: str
    name: str
    device_names: frozenset[str]


def decode_raw_vm(raw: bytes) -> RawVM | None:
    vm = decode(raw)
    template: dict[str, Any] = vm.get("spec", {}).get("template", {})
    devices = template.get("spec", {}).get("domain", {}).get("devices", {})
    entries = devices.get("gpus", []) + devices.get("hostDevices", [])
    if not entries or references_of(convert(template.get("metadata") or {}, Metadata)):
        return None
    return RawVM(vm["metadata"]["namespace"], vm["metadata"]["name"], frozenset(e.get("deviceName") for e in entries))


def check_fleet(view: View, vms: Iterable[RawVM]) -> Iterator[Finding]:
    gpus = gpu_names(view)
    for check, findings, all_is_well in (
        ("inventory", _inventory(view, gpus), f"{plural(len(view.gpu_nodes), 'GPUNode')}; no GPU node lacks one"),
        ("classes", _classes(view), f"{plural(len(view.classes), 'class')}, each served by a node"),
        ("conflicts", _conflicts(view), "no two classes share a resource name on a node"),
        ("capacity", _losses(view, gpus), "no GPU is lost"),
        ("raw-use", _raw_use(view, vms, gpus), "no pod or VM uses GPUs without a claim"),
    ):
        yield from [Finding(check, *each) for each in findings] or [Finding(check, Level.OK, all_is_well)]


Problem = tuple[Level, str, str, tuple[str, ...]]


def _inventory(view: View, gpus: set[str]) -> Iterator[Problem]:
    unreported = [node for name, node in sorted(view.nodes.items()) if name not in view.gpu_nodes]
    if missing := tuple(
        node.name for node in unreported if any(view.supply.installed(node.name).get(name) for name in gpus)
    ):
        yield Level.FAULT, f"no GPUNode, so a lost card would go unnoticed: {some(missing)}", _ONBOARD, missing
    elif not view.gpu_nodes:
        yield Level.WARNING, "no host has reported GPUs", "run 'ansible-playbook gpuhold.k8s.onboard'", ()


def _classes(view: View) -> Iterator[Problem]:
    if not view.classes:
        yield Level.WARNING, "there is nothing to order", "run 'ansible-playbook gpuhold.k8s.catalog'", ()
    for name, gpu_class in sorted(view.classes.items()):
        resource = gpu_class.resource
        if not gpu_class.deleted and not any(
            view.supply.served(node, resource) for node in view.free_units(name).by_node
        ):
            offering = [node for key, node in sorted(view.nodes.items()) if view.supply.served(key, resource)]
            refusals = [(list(view.serving.obstacles(node, gpu_class)), node.name) for node in offering]
            if refusals:
                obstacles, node = min(refusals, key=lambda each: len(each[0]))
                cause = f"the nearest is {node} ({'; '.join(each.problem for each in obstacles)})"
                fix = ", and ".join(each.fix for each in obstacles)
            else:
                cause, fix = f"none offers {resource}", "start its device plugin, or correct the class's resourceName"
            yield Level.FAULT, f"no node serves {name}: {cause}", fix, (name,)
        if gpu_class.spec.mode != "container" and not view.kubevirt_permits(resource):
            fix = f"add {resource} to KubeVirt's permittedHostDevices"
            yield Level.FAULT, f"KubeVirt does not permit {name}, so VMs cannot use it", fix, (name,)


def _conflicts(view: View) -> Iterator[Problem]:
    nodes_by_rivals: dict[str, list[str]] = {}
    for node, groups in sorted(view.serving.conflicts.items()):
        for group in groups:
            nodes_by_rivals.setdefault(" and ".join(group), []).append(node)
    for rivals, nodes in nodes_by_rivals.items():
        message = f"classes {rivals} share a resource name on {some(nodes)}, where neither gets new holds"
        yield Level.FAULT, message, "give them nodeSelectors that do not overlap, or delete one", tuple(nodes)


def _losses(view: View, gpus: set[str]) -> Iterator[Problem]:
    for name, node in sorted(view.nodes.items()):
        lost = [f"{each.lost} of {resource}" for resource, each in occupancies(view, node, gpus).items() if each.lost]
        report = view.gpu_nodes.get(name)
        condition = find_condition(report.conditions, names.LOST_CAPACITY) if report else None
        fix = f"repair it; 'kubectl gpu nodes {name}' shows its cards"
        if condition and condition.status == "True":
            cause = condition.message.partition(";")[0]
            yield Level.FAULT, f"{name}: {cause}", f"{fix}. 'kubectl delete gpunode {name}' accepts the loss", (name,)
        elif lost:
            yield Level.FAULT, f"{name} has lost {', '.join(lost)}{'' if node.ready else ' (not Ready)'}", fix, (name,)
    if claims := tuple(sorted(key for key, claim in view.claims.items() if claim.lost)):
        fix = "repair or add a node; 'kubectl gpu explain CLAIM' shows what each needs"
        yield Level.FAULT, f"Lost claims: {some(claims)}", fix, claims


def _raw_use(view: View, vms: Iterable[RawVM], gpus: set[str]) -> Iterator[Problem]:
    pods = (pod for pod in view.pods.values() if gpu_requests(pod, gpus) and not (pod.references or pod.vmi_uid))
    users = {f"{pod.namespace}/{workload_of(pod)}" for pod in pods}
    users.update(f"{vm.namespace}/vm/{vm.name}" for vm in vms if vm.device_names & gpus)
    if users:
        forbidden = setting(view, "rawResourceNames") == "forbidden"
        risk = "refused at their next start unless exempt" if forbidden else "refused once raw requests are forbidden"
        fix = (
            "order a claim for each, and replace its GPU request with the label "
            f"{names.REFERENCE_LABEL}=true and the annotation {names.CLAIMS_ANNOTATION}=CLAIM"
        )
        yield Level.WARNING, f"without a claim, so unmetered, and {risk}: {some(users)}", fix, tuple(sorted(users))
