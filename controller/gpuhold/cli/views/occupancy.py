"""How a node's units are used."""

from collections.abc import Iterable
from typing import NamedTuple

from gpuhold.api import names
from gpuhold.api.lifetimes import time_text
from gpuhold.api.nodes import Node
from gpuhold.api.pods import Pod
from gpuhold.cli.output import some
from gpuhold.cli.session import CommandError
from gpuhold.rules.cache.missing_units import missing_units, working_units
from gpuhold.rules.cache.units_in_use import units_in_use
from gpuhold.rules.cache.view import View
from gpuhold.rules.config import Config

# Known to be GPUs even before any class or GPUNode says so.
_USUAL_NAMES = ("nvidia.com/gpu", "amd.com/gpu")


class Occupancy(NamedTuple):
    """Units of one resource name. On a node that has promised more than it has, held or raw units are also lost.

    Units that are taken under a former name of the same cards are counted under that name alone.
    """

    running: int = 0
    idle: int = 0
    raw: int = 0
    free: int = 0
    lost: int = 0


def setting(view: View, key: str) -> str:
    settings = view.settings.get(names.SETTINGS_NAME)
    return settings.values.get(key, "") if settings else ""


def binder_is_enabled(view: View) -> bool:
    return setting(view, "enabled") != "false"


def binder_config(view: View) -> Config:
    """As far as the settings tell."""
    return Config(
        enabled=binder_is_enabled(view),
        resource_names=tuple(filter(None, setting(view, "resourceNames").split(","))),
        raw_requests=setting(view, "rawResourceNames") or Config.raw_requests,
        publish_shares=view.cluster_settings.publishes_shares or not setting(view, "term"),
    )


def gpu_names(view: View) -> set[str]:
    """The settings add the names that the binder has from its flag."""
    return view.gpu_resource_names([*_USUAL_NAMES, *binder_config(view).resource_names])


def find_nodes(view: View, wanted: Iterable[str]) -> list[Node]:
    wanted = list(dict.fromkeys(wanted))
    if missing := [name for name in wanted if name not in view.nodes]:
        raise CommandError(f"There is no node {some(missing)}. 'kubectl gpu nodes' lists those with GPUs.")
    return [view.nodes[name] for name in wanted]


def maintenance_end(view: View, node: str) -> str | None:
    """None unless the node is under a maintenance whose end can be read."""
    maintenance = view.maintenances.get(node)
    return time_text(maintenance.until) if maintenance and maintenance.until else None


def occupancies(view: View, node: Node, gpus: set[str]) -> dict[str, Occupancy]:
    """By resource name. A name that kubelet only remembers, with no unit and no user, is left out."""
    report = view.gpu_nodes.get(node.name)
    expected = report.expected if report else {}
    claims = [claim for claim in view.claims_on(node.name) if claim.holds]
    installed, found = view.supply.installed(node.name), {}
    for resource in sorted(gpus.intersection(installed).union(expected, (claim.resource for claim in claims))):
        account = view.ledger.account(node.name, resource)
        running, unheld, raw = units_in_use(view, node.name, resource)
        working = working_units(view, node, resource)
        free = max(working - account.held - account.raw - view.renamed_units(node.name, resource), 0)
        lost = 0 if node.ready and new_name(view, node, resource) else missing_units(view, node, resource)
        occupancy = Occupancy(running, account.held + unheld - running, raw, free, lost)
        if working or any(occupancy):
            found[resource] = occupancy
    return found


def new_name(view: View, node: Node, resource: str) -> str | None:
    """The name that the resource's cards have now, if the node no longer offers them under this one."""
    if view.supply.served(node.name, resource):
        return None
    report, account = view.gpu_nodes.get(node.name), view.ledger.account(node.name, resource)
    before = report.stored_cards.get(resource) if report else None
    candidates = {
        name
        for name, cards in (report.cards if report else {}).items()
        if before and not set(before.pci_addresses).isdisjoint(cards.pci_addresses)
    }
    for each in view.classes.values():
        if resource in each.former_resources or account.held_by_class.get(each.name):
            candidates.add(each.resource)
    return min((name for name in candidates if view.supply.served(node.name, name)), default=None)


def gpu_requests(pod: Pod, gpus: set[str]) -> dict[str, int]:
    return {} if pod.finished else {name: units for name, units in pod.requests.items() if name in gpus and units}
