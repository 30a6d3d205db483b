#!/usr/bin/python
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_node
short_description: Publish a host's GPU facts as its GPUNode
version_added: 0.1.0
description:
  - Writes the result of M(gpuhold.k8s.gpu_facts) as the status of a GPUNode, which it creates if the host has GPUs.
  - Run it on the control node, so that hosts never hold an administrator's kubeconfig.
  - If kubelet was unreachable, it publishes the hardware alone with a warning. It fails instead if that would erase
    what kubelet reported earlier.
author:
  - The gpuhold maintainers
extends_documentation_fragment:
  - gpuhold.k8s.cluster
options:
  name:
    description: The name of the host's Node, which is also the GPUNode's.
    type: str
    required: true
  facts:
    description: The host's C(ansible_facts.gpu). Required when O(state=present).
    type: dict
  state:
    description: Whether to publish or delete the GPUNode.
    type: str
    choices: [present, absent]
    default: present
  force:
    description: With O(state=absent), delete the GPUNode even while claims are held on its Node. They stay held.
    type: bool
    default: false
attributes:
  check_mode:
    description: Can run in check mode.
    support: full
  diff_mode:
    description: Reports what changed in diff mode.
    support: full
seealso:
  - module: gpuhold.k8s.gpu_facts
"""

EXAMPLES = r"""
- name: Gather GPU facts
  gpuhold.k8s.gpu_facts:
  become: true

- name: Publish them
  gpuhold.k8s.gpu_node:
    name: "{{ inventory_hostname }}"
    facts: "{{ ansible_facts.gpu }}"
    kubeconfig: ~/.kube/production
  delegate_to: localhost

- name: Forget a host
  gpuhold.k8s.gpu_node:
    name: gpu-7
    state: absent
  delegate_to: localhost
"""

RETURN = r"""
status:
  description:
    - The host's fields of the GPUNode's status, which are C(devices), C(resourceNames), C(offers) and C(degraded).
    - Null when there is no GPUNode.
  returned: success
  type: dict
  sample:
    devices:
      - {pciAddress: "0000:41:00.0", vendor: nvidia, model: L40S, function: whole, driver: vfio-pci, allocatable: 1}
    resourceNames: [nvidia.com/AD102GL_L40S]
    offers:
      - {resourceName: nvidia.com/AD102GL_L40S, model: L40S, unit: card, perCard: 1, aliases: [10de-26b9, "10de:26b9"]}
    degraded: []
"""

from typing import Any

from ..module_utils.cluster_module import cluster_module
from ..module_utils.gpuhold_host.api_client import ClusterError, Json
from ..module_utils.gpuhold_host.status import IncompleteFactsError, host_status
from ..module_utils.gpuhold_host.writer import held_claims, node_name, publish, remove

CLAIMS_SHOWN = 8


def are_gpu_facts(facts: Any) -> bool:
    try:
        host_status(facts, (), None)
    except (LookupError, TypeError):
        return False
    return True


def with_empty_lists(status: Json | None) -> Json | None:
    return status and {name: value or [] for name, value in status.items()}


def main() -> None:
    module, client = cluster_module(
        {
            "name": {"type": "str", "required": True},
            "facts": {"type": "dict"},
            "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
            "force": {"type": "bool", "default": False},
        },
        required_if=[("state", "present", ["facts"])],
    )
    facts, present = module.params["facts"], module.params["state"] == "present"
    try:
        name = node_name(module.params["name"])
    except ValueError as error:
        module.fail_json(msg=str(error))
    if present and not are_gpu_facts(facts):
        module.fail_json(
            msg="facts is not what gpuhold.k8s.gpu_facts returns. Run it and pass ansible_facts.gpu whole."
        )

    try:
        if not present and not module.params["force"] and (held := held_claims(client, name)):
            more = f" and {len(held) - CLAIMS_SHOWN} more" if len(held) > CLAIMS_SHOWN else ""
            module.fail_json(
                msg=f"Claims are held on {name}: {', '.join(held[:CLAIMS_SHOWN])}{more}. Cordon the Node and let them "
                "move, delete them, or set agent_force (playbooks) or the force option."
            )
        change = publish(client, name, facts, module.check_mode) if present else remove(client, name, module.check_mode)
    except IncompleteFactsError as error:
        module.fail_json(msg=f"The GPUNode {name} was left as it is, because {error}.")
    except ClusterError as error:
        module.fail_json(msg=str(error))

    if change.after and not facts["kubelet"]["reachable"]:
        module.warn(f"{name} reports its hardware alone, as kubelet was unreachable: {facts['kubelet']['error']}.")
    before, after = map(with_empty_lists, change)
    diff = {"diff": {"before": before or "", "after": after or ""}} if module._diff and change.changed else {}
    module.exit_json(changed=change.changed, status=after, **diff)


if __name__ == "__main__":
    main()
