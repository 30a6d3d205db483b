"""Work out the GPUClasses, GPUBudgets and Node labels that the catalog needs."""

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_catalog_info
short_description: Work out the GPUClasses and GPUBudgets to publish
version_added: 0.1.0
description:
  - Returns definitions for M(gpuhold.k8s.k8s_apply), from the given entries and from what the GPUNodes offer.
  - Nothing is proposed for a resource name that a class already uses.
author: The gpuhold maintainers (!UNKNOWN)
extends_documentation_fragment: gpuhold.k8s.cluster
attributes:
  check_mode:
    description: Changes nothing in any mode. In check mode, missing CRDs mean that there is nothing to propose.
    support: full
options:
  propose:
    description: Propose classes from the GPUNodes. Without this and O(budgets), no cluster is needed.
    type: bool
    default: true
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
"""

from collections import Counter
from typing import Any

from ..module_utils.catalog_budgets import gpu_budget, unknown_classes
from ..module_utils.catalog_classes import gpu_class
from ..module_utils.catalog_proposal import Proposal, propose
from ..module_utils.cluster_module import cluster_module
from ..module_utils.gpuhold_host.api_client import GPU_API, ApiClient, ClusterError, Json, KindNotServedError
from ..module_utils.manifests import DefinitionError

ARGUMENTS: dict[str, Any] = {
    "propose": {"type": "bool", "default": True},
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


def propose_from_cluster(client: ApiClient, listed: list[Json]) -> Proposal:
    classes = {item["metadata"]["name"]: item for item in [*client.items(f"{GPU_API}/gpuclasses"), *listed]}
    gpu_nodes = list(client.items(f"{GPU_API}/gpunodes"))
    proposal = propose(gpu_nodes, list(client.items("/api/v1/nodes")), list(classes.values()))
    if not (classes or proposal.classes or proposal.warnings):
        proposal.warnings.append(
            "The catalog is empty: no GPUNode reports a GPU that a device plugin offers. "
            "Install the vendor's device plugin, then run gpuhold.k8s.site again."
        )
    return proposal


def main() -> None:
    module, client = cluster_module(ARGUMENTS)
    listed = [gpu_class(entry) for entry in module.params["classes"]]
    try:
        budgets = [gpu_budget(entry) for entry in module.params["budgets"]]
    except DefinitionError as error:
        module.fail_json(msg=str(error))
    for noun, items in ("class", listed), ("budget", budgets):
        for name, times in Counter(item["metadata"]["name"] for item in items).items():
            if times > 1:
                module.fail_json(msg=f"The {noun} {name} is listed {times} times. Give each {noun} its own name.")
    proposal = Proposal()
    try:
        if module.params["propose"]:
            proposal = propose_from_cluster(client, listed)
        if budgets:
            published = client.items(f"{GPU_API}/gpuclasses", metadata_only=True)
            proposal.warnings += unknown_classes(budgets, [*published, *listed, *proposal.classes])
    except ClusterError as error:
        if not (module.check_mode and isinstance(error, KindNotServedError)):
            module.fail_json(msg=str(error))
    for warning in proposal.warnings:
        module.warn(warning)
    module.exit_json(changed=False, classes=listed + proposal.classes, budgets=budgets, nodes=proposal.nodes)


if __name__ == "__main__":
    main()
