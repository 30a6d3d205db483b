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
  prune:
    description:
      - Put in RV(removals) what the field manager V(gpuhold-catalog) published and no entry names. Otherwise a
        warning names it. Either needs O(compare) or O(propose).
      - With O(propose), classes that were proposed stay.
    type: bool
    default: false
  classes:
    description: Classes to publish as they are. All but O(classes[].name) is ignored in one that is absent.
    type: list
    elements: dict
    default: []
    suboptions:
      name: {description: The name that claims use., type: str, required: true}
      state:
        description: A class that is V(absent) is removed, and never proposed. Its holds stay until they are released.
        type: str
        choices: [present, absent]
        default: present
      vendor: {description: The maker. Required. It cannot change later., type: str}
      model: {description: The card. Required. It cannot change later., type: str}
      mode:
        description: V(passthrough), V(vgpu) or V(container). Required. It cannot change later.
        type: str
      resource_name: {description: The device plugin's resource name. Required., type: str}
      default: {description: Prefer this class where several could serve a pod that names none., type: bool}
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
      price:
        description:
          - What one unit costs for an hour, as a map with C(currency) and C(per_hour).
          - It may also have C(on_demand_per_hour) and C(spot_per_hour), which are C(per_hour) by default.
        type: dict
      spot: {description: Let spot pods run on its idle GPUs. Only in on-demand mode., type: bool}
      earmark_after:
        description: How long the first order in line waits before freed units are kept for it. Proposals have V(30m).
        type: str
      make_room: {description: Move idle claims to clear a node for a larger order., type: bool}
  budgets:
    description: Caps on what namespaces may hold together. A limit for a class that does not exist gives a warning.
    type: list
    elements: dict
    default: []
    suboptions:
      name: {description: The GPUBudget's name., type: str, required: true}
      state:
        description: A budget that is V(absent) is removed.
        type: str
        choices: [present, absent]
        default: present
      limits: {description: The most units by class name or as V(total) for all classes., type: dict}
      gpu_hours:
        description:
          - The most GPU-hours in a month, as a whole number.
          - Or a map with C(limit), and a C(period) of V(Month) or V(Total).
        type: raw
      max_duration: {description: The longest hold. An order without an end gets this one., type: str}
      max_advance: {description: How far ahead a reservation may be booked. At most a year., type: str}
      scope: {description: "V(Shared), the default, or V(PerNamespace).", type: str}
      priority: {description: The namespaces' rank in the queue. Higher goes first., type: int}
      suspended: {description: Allow no order and no new start., type: bool}
      on_exhausted:
        description: When it is suspended or out of hours, V(Block), the default, keeps holds and V(Expire) ends them.
        type: str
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
removals:
  description:
    - The budgets and then the classes to delete, once the rest is published.
    - M(gpuhold.k8s.k8s_apply) deletes in reverse order, so that no class outlasts its cap.
  returned: success
  type: list
  elements: dict
"""

from typing import Any

from ..module_utils.catalog_plan import CatalogPlan
from ..module_utils.cluster_module import cluster_module
from ..module_utils.gpuhold_host.api_client import ClusterError, KindNotServedError
from ..module_utils.manifests import DefinitionError

STATE = {"type": "str", "choices": ["present", "absent"], "default": "present"}
ARGUMENTS: dict[str, Any] = {
    "propose": {"type": "bool", "default": True},
    "compare": {"type": "bool", "default": False},
    "offline": {"type": "bool", "default": False},
    "pending_reports": {"type": "dict", "default": {}},
    "prune": {"type": "bool", "default": False},
    "classes": {
        "type": "list",
        "elements": "dict",
        "default": [],
        "required_if": [("state", "present", ["vendor", "model", "mode", "resource_name"])],
        "options": {
            "name": {"type": "str", "required": True},
            "state": STATE,
            "vendor": {"type": "str"},
            "model": {"type": "str"},
            "mode": {"type": "str"},
            "resource_name": {"type": "str"},
            "default": {"type": "bool"},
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
            "price": {"type": "dict"},
            "spot": {"type": "bool"},
            "earmark_after": {"type": "str"},
            "make_room": {"type": "bool"},
        },
    },
    "budgets": {
        "type": "list",
        "elements": "dict",
        "default": [],
        "options": {
            "name": {"type": "str", "required": True},
            "state": STATE,
            "limits": {"type": "dict"},
            "gpu_hours": {"type": "raw"},
            "max_duration": {"type": "str"},
            "max_advance": {"type": "str"},
            "scope": {"type": "str"},
            "priority": {"type": "int"},
            "suspended": {"type": "bool"},
            "on_exhausted": {"type": "str"},
            "namespaces": {"type": "list", "elements": "str"},
            "namespace_selector": {"type": "dict"},
        },
    },
}


def main() -> None:
    module, client = cluster_module(ARGUMENTS)
    params = module.params
    try:
        plan = CatalogPlan(params["classes"], params["budgets"])
        if (params["propose"] or params["compare"]) and not params["offline"]:
            pending = params["pending_reports"]
            plan.compare_classes(client, pending, new_classes=params["propose"], prune=params["prune"])
            plan.compare_budgets(client, prune=params["prune"])
        if not params["offline"]:
            plan.check_budgets(client)
    except (ClusterError, DefinitionError) as error:
        if not (module.check_mode and isinstance(error, KindNotServedError)):
            module.fail_json(msg=str(error))
    for warning in plan.warnings:
        module.warn(warning)
    module.exit_json(
        changed=False,
        classes=plan.classes,
        budgets=plan.budgets,
        nodes=plan.nodes,
        hardware=plan.hardware,
        removals=plan.removals,
    )


if __name__ == "__main__":
    main()
