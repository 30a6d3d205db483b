"""Work out the GPUClasses, GPUBudgets and Node labels that the catalog needs."""

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_catalog_info
short_description: Work out the GPUClasses and GPUBudgets to publish
version_added: 0.1.0
description:
  - Returns definitions for M(gpuhold.k8s.k8s_apply), from the given entries and from what the GPUNodes offer.
  - Under a resource name that classes already use, only cards that their hardware rules out get a proposal.
author: The gpuhold maintainers (!UNKNOWN)
extends_documentation_fragment: gpuhold.k8s.cluster
attributes:
  check_mode:
    description: Changes nothing in any mode. In check mode, missing CRDs mean that there is nothing to propose.
    support: full
options:
  propose:
    description: Propose classes from the GPUNodes. Without this, O(compare) and O(budgets), no cluster is needed.
    type: bool
    default: true
  compare:
    description:
      - Compare O(classes) with the published classes and the Nodes, fail if one would overlap another, and work out
        RV(hardware). O(propose) implies it.
    type: bool
    default: false
  offline:
    description: Ask no cluster, whatever the other options say, and return only the listed classes and budgets.
    type: bool
    default: false
  pending_reports:
    description: By Node name, a status to assume for its GPUNode, as M(gpuhold.k8s.gpu_node) returns in check mode.
    type: dict
    default: {}
  classes:
    description: Classes to publish as they are.
    type: list
    elements: dict
    default: []
    suboptions:
      name: {description: The name that claims use., type: str, required: true}
      vendor: {description: The maker. It cannot change later., type: str, required: true}
      model: {description: The card. It cannot change later., type: str, required: true}
      mode:
        description: V(passthrough), V(vgpu) or V(container). It cannot change later.
        type: str
        required: true
      resource_name: {description: The device plugin's resource name., type: str, required: true}
      profile: {description: The vGPU type. Only for mode V(vgpu)., type: str}
      display_name: {description: The name shown to tenants., type: str}
      memory: {description: One unit's memory as a quantity., type: str}
      hardware:
        description:
          - What one unit must be, as in the GPUNodes' C(status.offers). Fields that are left out are not compared.
          - If unset, a published class keeps the hardware that it has. V({}) removes it.
        type: dict
        suboptions:
          model: {description: An offer's model or one of its aliases., type: str}
          unit: {description: "V(card), V(vgpu), V(mig), V(partition) or V(slice).", type: str}
          per_card: {description: How many units one card gives., type: int, aliases: [perCard]}
          memory: {description: One unit's memory as a quantity., type: str}
      max_count: {description: The most units that one claim may take., type: int}
      on_cordon: {description: V(Move) or V(Stay)., type: str}
      placement: {description: V(Pack) or V(Spread)., type: str}
      node_selector: {description: The labels of the Nodes that serve the class., type: dict}
      tolerations: {description: Pod tolerations for those Nodes' taints., type: list, elements: dict}
      runtime_class_name: {description: The RuntimeClass for pods that set none., type: str}
  budgets:
    description: Caps on what namespaces may hold together. A limit for a class that does not exist gives a warning.
    type: list
    elements: dict
    default: []
    suboptions:
      name: {description: The GPUBudget's name., type: str, required: true}
      limits: {description: The most units by class name or as V(total) for all classes., type: dict, required: true}
      namespaces: {description: The namespaces by name., type: list, elements: str}
      namespace_selector:
        description:
          - The namespaces by label, instead of O(budgets[].namespaces). V({}) selects all.
          - A map of labels, or a label selector with C(matchLabels) and C(matchExpressions).
          - In a map, a list of values selects any of them.
        type: dict
"""

EXAMPLES = r"""
- name: See what would be proposed
  gpuhold.k8s.gpu_catalog_info:
  register: catalog
"""

RETURN = r"""
classes:
  description: GPUClass definitions, the given ones first.
  returned: success
  type: list
  elements: dict
budgets:
  description: GPUBudget definitions.
  returned: success
  type: list
  elements: dict
nodes:
  description: Node definitions with the labels that the classes select, for Nodes that lack them.
  returned: success
  type: list
  elements: dict
hardware:
  description:
    - Partial definitions that add hardware to unlisted classes, or bring what was added in line with an entry.
    - Apply them before RV(classes), with the field manager V(gpuhold-catalog-hardware) and forcing conflicts.
  returned: success
  type: list
  elements: dict
"""

from collections import Counter
from typing import Any

from ..module_utils.catalog_budgets import gpu_budget, unknown_classes, unused_selectors
from ..module_utils.catalog_classes import gpu_class, take_over_hardware
from ..module_utils.catalog_labels import check_spelling
from ..module_utils.catalog_proposal import Proposal, propose
from ..module_utils.cluster_module import cluster_module
from ..module_utils.gpuhold_host.api_client import GPU_API, ApiClient, ClusterError, Json, KindNotServedError
from ..module_utils.manifests import DefinitionError

ARGUMENTS: dict[str, Any] = {
    "propose": {"type": "bool", "default": True},
    "compare": {"type": "bool", "default": False},
    "offline": {"type": "bool", "default": False},
    "pending_reports": {"type": "dict", "default": {}},
    "classes": {
        "type": "list",
        "elements": "dict",
        "default": [],
        "options": {
            "name": {"type": "str", "required": True},
            "vendor": {"type": "str", "required": True},
            "model": {"type": "str", "required": True},
            "mode": {"type": "str", "required": True},
            "resource_name": {"type": "str", "required": True},
            "profile": {"type": "str"},
            "display_name": {"type": "str"},
            "memory": {"type": "str"},
            "hardware": {
                "type": "dict",
                "options": {
                    "model": {"type": "str"},
                    "unit": {"type": "str"},
                    "per_card": {"type": "int", "aliases": ["perCard"]},
                    "memory": {"type": "str"},
                },
            },
            "max_count": {"type": "int"},
            "on_cordon": {"type": "str"},
            "placement": {"type": "str"},
            "node_selector": {"type": "dict"},
            "tolerations": {"type": "list", "elements": "dict"},
            "runtime_class_name": {"type": "str"},
        },
    },
    "budgets": {
        "type": "list",
        "elements": "dict",
        "default": [],
        "options": {
            "name": {"type": "str", "required": True},
            "limits": {"type": "dict", "required": True},
            "namespaces": {"type": "list", "elements": "str"},
            "namespace_selector": {"type": "dict"},
        },
    },
}


def check_names(noun: str, items: list[Json]) -> None:
    for name, times in Counter(item["metadata"]["name"] for item in items).items():
        if times > 1:
            raise DefinitionError(f"The {noun} {name} is listed {times} times. Give each {noun} its own name.")


def check_selectors(noun: str, entries: list[Json], option: str, labelled: list[Json]) -> None:
    for entry in entries:
        try:
            check_spelling(entry[option], labelled)
        except ValueError as error:
            raise DefinitionError(f"The {noun} {entry['name']} {error}. Nothing was changed.") from None


def stored(client: ApiClient, plural: str, pending: Json) -> list[Json]:
    try:
        return list(client.items(f"{GPU_API}/{plural}"))
    except KindNotServedError:
        # A check that pretended to write reports may have pretended to install the CRDs too.
        if not pending:
            raise
        return []


def gpu_nodes_after(client: ApiClient, pending: Json) -> list[Json]:
    found = {item["metadata"]["name"]: item for item in stored(client, "gpunodes", pending)}
    for name, status in pending.items():
        # A report leaves the binder's part of the status as it is.
        found.setdefault(name, {"metadata": {"name": name}}).setdefault("status", {}).update(status)
    return list(found.values())


def compare_with_cluster(
    client: ApiClient, entries: list[Json], listed: list[Json], new_classes: bool, pending: Json
) -> Proposal:
    classes = {item["metadata"]["name"]: item for item in stored(client, "gpuclasses", pending)}
    gpu_nodes, nodes = gpu_nodes_after(client, pending), list(client.items("/api/v1/nodes"))
    check_selectors("class", entries, "node_selector", nodes)
    names, handovers = [item["metadata"]["name"] for item in listed], []
    for name, entry, item in zip(names, entries, listed):
        if name in classes:
            handovers += take_over_hardware(entry, item, classes[name])
        classes[name] = item
    claims = stored(client, "gpuclaims", pending)
    proposal = propose(gpu_nodes, nodes, list(classes.values()), names, claims, new_classes)
    proposal.hardware += handovers
    if new_classes and not (classes or proposal.classes or proposal.warnings):
        proposal.warnings.append(
            "The catalog is empty: no GPUNode reports a GPU that a device plugin offers. "
            "Install the vendor's device plugin, then run gpuhold.k8s.site again."
        )
    return proposal


def budget_warnings(client: ApiClient, entries: list[Json], budgets: list[Json], classes: list[Json]) -> list[str]:
    published = list(client.items(f"{GPU_API}/gpuclasses", metadata_only=True))
    namespaces = list(client.items("/api/v1/namespaces", metadata_only=True))
    check_selectors("budget", entries, "namespace_selector", namespaces)
    return unknown_classes(budgets, published + classes) + unused_selectors(budgets, namespaces)


def main() -> None:
    module, client = cluster_module(ARGUMENTS)
    params, proposal = module.params, Proposal()
    try:
        listed = [gpu_class(entry) for entry in params["classes"]]
        budgets = [gpu_budget(entry) for entry in params["budgets"]]
        check_names("class", listed)
        check_names("budget", budgets)
        if (params["propose"] or params["compare"]) and not params["offline"]:
            pending = params["pending_reports"]
            proposal = compare_with_cluster(client, params["classes"], listed, params["propose"], pending)
        if budgets and not params["offline"]:
            proposal.warnings += budget_warnings(client, params["budgets"], budgets, listed + proposal.classes)
    except (ClusterError, DefinitionError) as error:
        if not (module.check_mode and isinstance(error, KindNotServedError)):
            module.fail_json(msg=str(error))
    for warning in proposal.warnings:
        module.warn(warning)
    module.exit_json(
        changed=False,
        classes=listed + proposal.classes,
        budgets=budgets,
        nodes=proposal.nodes,
        hardware=proposal.hardware,
    )


if __name__ == "__main__":
    main()
