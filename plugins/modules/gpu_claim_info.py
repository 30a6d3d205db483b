"""List claims, their nodes and their users."""

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_claim_info
short_description: List claims, their nodes and their users
version_added: 0.2.0
description:
  - A reservation's blocks are claims too, and so is what an on-demand pod holds.
author: The gpuhold maintainers (!UNKNOWN)
extends_documentation_fragment: [gpuhold.k8s.cluster, gpuhold.k8s.info]
options:
  name:
    description: Return only the claims of this name. The list is empty if there is none.
    type: str
  namespace:
    description: Look only in this namespace. Without it, the rights to list all namespaces are needed.
    type: str
"""

EXAMPLES = r"""
- name: List every claim
  gpuhold.k8s.gpu_claim_info:
  register: found

- name: Name those on a node
  ansible.builtin.debug:
    msg: "{{ found.claims | selectattr('nodeName', 'eq', 'gpu-1') | map(attribute='name') }}"
"""

RETURN = r"""
claims:
  description:
    - The items of C(kubectl gpu claims -o json).
    - C(waiting) is null, or has a C(reason) and a C(message).
  returned: success
  type: list
  elements: dict
  sample:
    - namespace: acme
      name: train
      className: l40s
      count: 2
      phase: Attached
      nodeName: gpu-1
      usedBy: pod/notebook
      heldSince: "2030-01-31T09:00:00Z"
      waiting: null
      reservation: null
"""

from ..module_utils.info_module import NAME, NAMESPACE, run_listing_module


def main() -> None:
    run_listing_module("claims", "claims", {**NAME, **NAMESPACE})


if __name__ == "__main__":
    main()
