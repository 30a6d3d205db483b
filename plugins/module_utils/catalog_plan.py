"""Read the cluster, and work out from the catalog's entries what to publish and what to remove."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from .catalog_budgets import gpu_budget, unknown_classes, unused_selectors
from .catalog_classes import gpu_class, take_over_hardware
from .catalog_labels import check_spelling
from .catalog_leftovers import (
    Listing,
    class_removals,
    doomed_warnings,
    holds_by_class,
    leftover_warnings,
    marked_as_listed,
    removal,
    unwanted,
)
from .catalog_proposal import propose
from .gpuhold_host.api_client import GPU_API, ApiClient, Json, KindNotServedError
from .manifests import DefinitionError


class CatalogPlan:
    """Begins with the entries alone. Each method adds what it learns from the cluster, or raises DefinitionError."""

    def __init__(self, class_entries: list[Json], budget_entries: list[Json]) -> None:
        self._class_entries, self._class_names = _sorted_out("class", class_entries)
        self._budget_entries, self._budget_names = _sorted_out("budget", budget_entries)
        self.classes = [marked_as_listed(gpu_class(entry)) for entry in self._class_entries]
        self.budgets = [gpu_budget(entry) for entry in self._budget_entries]
        self.nodes: list[Json] = []
        self.hardware: list[Json] = []
        self.removals: list[Json] = []
        self.warnings: list[str] = []
        # Classes that will be gone at once, since nothing holds them.
        self._gone: set[str] = set()

    def compare_classes(self, client: ApiClient, pending: Json, *, new_classes: bool, prune: bool) -> None:
        """`pending` has, by Node name, the statuses that a check has only pretended to write."""
        published = {_name(item): item for item in _stored(client, "gpuclasses", pending)}
        gpu_nodes, nodes = _gpu_nodes_after(client, pending), list(client.items("/api/v1/nodes"))
        _check_selectors("class", self._class_entries, "node_selector", nodes)
        leaving, left_over = unwanted(published.values(), self._class_names, prune, keep_proposed=new_classes)
        claims: Iterable[Json] = _stored(client, "gpuclaims", pending)
        if leaving:
            claims = list(claims)
            self._withdraw(leaving, holds_by_class(claims))
        self.warnings += leftover_warnings("class", "it is still on sale", left_over)
        self.warnings += doomed_warnings(published.values(), self._class_names)

        after = {name: item for name, item in published.items() if name not in self._gone}
        # As the API server will show those that their holds keep.
        for name in after.keys() & map(_name, leaving):
            after[name] = {**after[name], "metadata": {"deletionTimestamp": "soon", **after[name]["metadata"]}}
        for entry, item in zip(self._class_entries, self.classes):
            if _name(item) in published:
                self.hardware += take_over_hardware(entry, item, published[_name(item)])
            after[_name(item)] = item
        proposal = propose(gpu_nodes, nodes, list(after.values()), self._class_names.present, claims, new_classes)
        unwelcome = {*self._class_names.absent, *self._gone}
        self.classes += [item for item in proposal.classes if _name(item) not in unwelcome]
        self.nodes = proposal.nodes
        self.hardware += proposal.hardware
        self.warnings += proposal.warnings
        if new_classes and not (after or proposal.classes or proposal.warnings):
            self.warnings.append(
                "The catalog is empty: no GPUNode reports a GPU that a device plugin offers. "
                "Install the vendor's device plugin, then run gpuhold.k8s.site again."
            )

    def compare_budgets(self, client: ApiClient, *, prune: bool) -> None:
        published = client.items(f"{GPU_API}/gpubudgets", metadata_only=True)
        leaving, left_over = unwanted(published, self._budget_names, prune)
        self.removals[:0] = [removal("GPUBudget", item) for item in leaving]
        self.warnings += leftover_warnings("budget", "it still caps its namespaces", left_over)

    def check_budgets(self, client: ApiClient) -> None:
        if not self.budgets:
            return
        published = client.items(f"{GPU_API}/gpuclasses", metadata_only=True)
        classes = [item for item in published if _name(item) not in self._gone] + self.classes
        namespaces = list(client.items("/api/v1/namespaces", metadata_only=True))
        _check_selectors("budget", self._budget_entries, "namespace_selector", namespaces)
        self.warnings += unknown_classes(self.budgets, classes) + unused_selectors(self.budgets, namespaces)

    def _withdraw(self, leaving: list[Json], holds: Counter[str]) -> None:
        removals, warnings = class_removals(leaving, holds)
        self.removals += removals
        self.warnings += warnings
        self._gone = {name for name in map(_name, leaving) if not holds[name]}


def _stored(client: ApiClient, plural: str, pending: Json) -> Iterator[Json]:
    try:
        yield from client.items(f"{GPU_API}/{plural}")
    except KindNotServedError:
        # A check that pretended to write reports may have pretended to install the CRDs too.
        if not pending:
            raise


def _gpu_nodes_after(client: ApiClient, pending: Json) -> list[Json]:
    found = {_name(item): item for item in _stored(client, "gpunodes", pending)}
    for name, status in pending.items():
        # A report leaves the binder's part of the status as it is.
        found.setdefault(name, {"metadata": {"name": name}}).setdefault("status", {}).update(status)
    return list(found.values())


def _name(item: Json) -> str:
    return str(item["metadata"]["name"])


def _sorted_out(noun: str, entries: list[Json]) -> tuple[list[Json], Listing]:
    """The entries that are present, and the names of all."""
    names = [entry["name"].strip().lower() for entry in entries]
    for name, times in Counter(names).items():
        if times > 1:
            raise DefinitionError(f"The {noun} {name} is listed {times} times. Give each {noun} its own name.")
    present = {name: entry for name, entry in zip(names, entries) if entry["state"] != "absent"}
    return list(present.values()), Listing(present.keys(), set(names) - present.keys())


def _check_selectors(noun: str, entries: list[Json], option: str, labelled: list[Json]) -> None:
    for entry in entries:
        try:
            check_spelling(entry[option], labelled)
        except ValueError as error:
            raise DefinitionError(f"The {noun} {entry['name']} {error}. Nothing was changed.") from None
