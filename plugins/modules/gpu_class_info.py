"""List the GPU classes and their free units."""

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_class_info
short_description: List the GPU classes and their free units
version_added: 0.2.0
description:
  - Any tenant may read them.
author: The gpuhold maintainers (!UNKNOWN)
extends_documentation_fragment: [gpuhold.k8s.cluster, gpuhold.k8s.info]
options:
  name:
    description: Return only the class of this name. The list is empty if there is none.
    type: str
"""

EXAMPLES = r"""
- name: Look at the L40S
  gpuhold.k8s.gpu_class_info:
    name: l40s
  register: l40s

- name: Stop unless four fit on one node
  ansible.builtin.assert:
    that: l40s.classes[0].largestOrder >= 4
"""

RETURN = r"""
classes:
  description:
    - The items of C(kubectl gpu classes -o json).
    - C(free) counts units on all nodes, and C(largestOrder) on one. Both are null until the binder has counted.
  returned: success
  type: list
  elements: dict
  sample:
    - name: l40s
      vendor: nvidia
      model: L40S
      mode: passthrough
      resourceName: nvidia.com/AD102GL_L40S
      free: 7
      largestOrder: 4
      notes: []
"""

from ..module_utils.info_module import NAME, run_listing_module


def main() -> None:
    run_listing_module("classes", "classes", NAME)


if __name__ == "__main__":
    main()
