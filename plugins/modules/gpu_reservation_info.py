"""List reservations, and how much of each is in use."""

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_reservation_info
short_description: List reservations, and how much of each is in use
version_added: 0.2.0
description:
  - A namespace's viewers may read its own.
author: The gpuhold maintainers (!UNKNOWN)
extends_documentation_fragment: [gpuhold.k8s.cluster, gpuhold.k8s.info]
options:
  name:
    description: Return only the reservations of this name. The list is empty if there is none.
    type: str
  namespace:
    description: Look only in this namespace. Without it, the rights to list all namespaces are needed.
    type: str
"""

EXAMPLES = r"""
- name: Wait for a booking to start
  gpuhold.k8s.gpu_reservation_info:
    name: finetune
    namespace: acme
  register: found
  until: found.reservations[0].phase == 'Active'
  retries: 60
  delay: 60
"""

RETURN = r"""
reservations:
  description:
    - The items of C(kubectl gpu reservations -o json).
    - C(replicas) is the blocks that are wanted, and C(heldReplicas) those that are held.
  returned: success
  type: list
  elements: dict
  sample:
    - namespace: acme
      name: serving
      className: l40s
      count: 1
      replicas: 6
      phase: Active
      heldReplicas: 6
      heldUnits: 6
      usedUnits: 4
      waiting: null
"""

from ..module_utils.info_module import NAME, NAMESPACE, run_listing_module


def main() -> None:
    run_listing_module("reservations", "reservations", {**NAME, **NAMESPACE})


if __name__ == "__main__":
    main()
