"""How a node's units are used."""

from collections.abc import Iterable
from typing import NamedTuple

from gpuhold.api import names
from gpuhold.api.nodes import Node
from gpuhold.api.pods import Pod
from gpuhold.cli.output import some
from gpuhold.cli.session import CommandError
from gpuhold.rules.cache.view import View

# Known to be GPUs even before any class or GPUNode says so.
_USUAL_NAMES = ("nvidia.com/gpu", "amd.com/gpu")


class Occupancy(NamedTuple):
    """Units of one resource name. On a node that has promised more than it has, held or raw units are also lost."""

    running: int = 0
    idle: int = 0
    raw: int = 0
    free: int = 0
    lost: int = 0


def setting(view: View, key: str) -> str:
    settings = view.settings.get(names.SETTINGS_NAME)
    return settings.values.get(key, "") if settings else ""


def gpu_names(view: View) -> set[str]:
    """The settings add the names that the binder has from its flag."""
    return view.gpu_resource_names([*_USUAL_NAMES, *filter(None, setting(view, "resourceNames").split(","))])


def find_nodes(view: View, wanted: Iterable[str]) -> list[Node]:
    wanted = list(dict.fromkeys(wanted))
    if missing := [name for name in wanted if name not in view.nodes]:
        raise CommandError(f"There is no node {some(missing)}. 'kubectl gpu nodes' lists those with GPUs.")
    return [view.nodes[name] for name in wanted]


def occupancies(view: View, node: Node, gpus: set[str]) -> dict[str, Occupancy]:
    """By resource name. A name that kubelet only remembers, with no unit and no user, is left out."""
    report = view.gpu_nodes.get(node.name)
    expected = report.expected if report else {}
    claims = [claim for claim in view.claims_on(node.name) if claim.holds]
    installed, found = view.supply.installed(node.name), {}
    for resource in sorted(gpus.intersection(installed).union(expected, (claim.resource for claim in claims))):
        account = view.ledger.account(node.name, resource)
        running = sum(claim.count for claim in claims if claim.resource == resource and view.is_running(claim))
        served = view.supply.served(node.name, resource) if node.ready else 0
        free = max(served - account.held - account.raw, 0)
        lost = max(installed.get(resource, 0), expected.get(resource, 0), account.held, served) - served
        occupancy = Occupancy(running, account.held - running, account.raw, free, lost)
        if any(occupancy):
            found[resource] = occupancy
    return found


def gpu_requests(pod: Pod, gpus: set[str]) -> dict[str, int]:
    return {} if pod.finished else {name: units for name, units in pod.requests.items() if name in gpus and units}
