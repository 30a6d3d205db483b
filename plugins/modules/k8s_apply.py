"""Apply or delete Kubernetes objects."""

from __future__ import annotations

DOCUMENTATION = r"""
module: k8s_apply
short_description: Apply or delete Kubernetes objects
version_added: 0.1.0
description:
  - Sends objects to the API server with server-side apply, in order, or deletes them in reverse order.
  - By default, an object that the server refuses does not stop the others. The task fails at the end and names it.
  - The values of Secrets are hidden in results and diffs. Set C(no_log) to hide the task's arguments too.
author: The gpuhold maintainers (!UNKNOWN)
extends_documentation_fragment: gpuhold.k8s.cluster
attributes:
  check_mode:
    description: Uses the server's dry run. An object whose kind or namespace does not exist yet would be created.
    support: full
  diff_mode:
    description: Shows each changed object before and after.
    support: full
options:
  definition:
    description: An object, YAML text with one or more documents, or a list of either.
    type: raw
    required: true
  state:
    description: Whether the objects should exist.
    type: str
    choices: [present, absent]
    default: present
  namespace:
    description: The namespace of the namespaced objects that name none.
    type: str
  field_manager:
    description: The owner of the applied fields. Fields that it applied before and now leaves out are removed.
    type: str
    default: gpuhold
  force_conflicts:
    description: Take over fields that another manager set to other values, instead of failing.
    type: bool
    default: false
  on_refusal:
    description:
      - With V(stop), nothing is sent after an object that the server refuses.
      - Use it when an earlier object guards a later one, as a policy guards a role binding.
    type: str
    choices: [continue, stop]
    default: continue
  wait:
    description:
      - Wait until deleted objects are gone, CRDs are established, workloads are rolled out, Pods are ready and
        Jobs are complete. Other kinds are ready at once.
    type: bool
    default: false
  wait_condition:
    description: With O(wait), wait instead until every object's condition of this type is true.
    type: str
  wait_timeout:
    description: Seconds to wait, for all objects together.
    type: int
    default: 120
"""

EXAMPLES = r"""
- name: Order two GPUs and wait until they are held
  gpuhold.k8s.k8s_apply:
    definition:
      apiVersion: gpu.cozystack.io/v1alpha1
      kind: GPUClaim
      metadata: {name: train, namespace: tenant-a}
      spec: {className: l40s, count: 2}
    wait: true
    wait_condition: Ready

- name: Delete everything in a file
  gpuhold.k8s.k8s_apply:
    definition: "{{ lookup('ansible.builtin.file', 'claims.yaml') }}"
    state: absent
"""

RETURN = r"""
changed_objects:
  description: The objects that were created, changed or deleted.
  returned: always
  type: list
  elements: str
  sample: [GPUClaim tenant-a/train]
objects:
  description: The objects as they now are, in order, without C(managedFields). Empty for O(state=absent).
  returned: success
  type: list
  elements: dict
refusals:
  description: One message for each object that the server refused.
  returned: when an object was refused
  type: list
  elements: str
withheld_objects:
  description: The objects that were not sent because of O(on_refusal=stop).
  returned: when an object was refused
  type: list
  elements: str
"""

import time
from typing import Any

from ..module_utils.applier import Applier, Outcome
from ..module_utils.cluster_module import cluster_module
from ..module_utils.gpuhold_host.api_client import ApiError, ClusterError, Json
from ..module_utils.manifests import DefinitionError, content, parse, title, without_secrets

ARGUMENTS: dict[str, Any] = {
    "definition": {"type": "raw", "required": True},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    "namespace": {"type": "str"},
    "field_manager": {"type": "str", "default": "gpuhold"},
    "force_conflicts": {"type": "bool", "default": False},
    "on_refusal": {"type": "str", "choices": ["continue", "stop"], "default": "continue"},
    "wait": {"type": "bool", "default": False},
    "wait_condition": {"type": "str"},
    "wait_timeout": {"type": "int", "default": 120},
}


def changes(outcomes: list[Outcome], with_diff: bool) -> Json:
    changed = [outcome for outcome in outcomes if outcome.changed]
    titles = [title(outcome.after or outcome.before or {}) for outcome in changed]
    result: Json = {"changed": bool(changed), "changed_objects": titles}
    if with_diff:
        result["diff"] = [
            {
                "before_header": name,
                "after_header": name,
                "before": without_secrets(content(outcome.before)),
                "after": without_secrets(content(outcome.after), outcome.before),
            }
            for name, outcome in zip(titles, changed)
        ]
    return result


def shown(item: Json) -> Json:
    metadata = {key: value for key, value in item["metadata"].items() if key != "managedFields"}
    return without_secrets({**item, "metadata": metadata})


def main() -> None:
    module, client = cluster_module(ARGUMENTS)
    params = module.params
    present = params["state"] == "present"
    applier = Applier(
        client,
        namespace=params["namespace"],
        field_manager=params["field_manager"],
        force=params["force_conflicts"],
        dry_run=module.check_mode,
    )
    outcomes: list[Outcome] = []
    refusals: list[str] = []
    withheld: list[str] = []
    result: Json = {}
    try:
        items = parse(params["definition"])
        # Ansible echoes the arguments, which would show a Secret's values.
        params["definition"] = [title(item) for item in items]
        for item in items if present else reversed(items):
            if refusals and params["on_refusal"] == "stop":
                withheld.append(title(item))
                continue
            try:
                outcomes.append(applier.apply(item) if present else applier.delete(item))
            except ApiError as error:
                if error.status == 401:
                    raise
                refusals.append(f"{title(item)}: {error}")
        # Taken before the wait, during which others change the objects too.
        result = changes(outcomes, module._diff)
        if refusals:
            others = f" ({len(refusals) - 1} more refused: see refusals)" if len(refusals) > 1 else ""
            rest = " (the objects after it were not sent: see withheld_objects)" if withheld else ""
            module.fail_json(msg=refusals[0] + others + rest, refusals=refusals, withheld_objects=withheld, **result)
        if params["wait"] and not module.check_mode:
            deadline = time.monotonic() + params["wait_timeout"]
            for outcome in outcomes:
                if present:
                    applier.wait_until_ready(outcome, params["wait_condition"], deadline)
                else:
                    applier.wait_until_gone(outcome, deadline)
    except (ClusterError, DefinitionError) as error:
        params["definition"] = "(hidden)"
        module.fail_json(msg=str(error), **(result or changes(outcomes, module._diff)))
    module.exit_json(objects=[shown(outcome.after) for outcome in outcomes if present and outcome.after], **result)


if __name__ == "__main__":
    main()
