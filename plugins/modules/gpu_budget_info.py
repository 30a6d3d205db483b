"""List budgets, and how much of each is used."""

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_budget_info
short_description: List budgets, and how much of each is used
version_added: 0.2.0
description:
  - With O(namespace), the budgets that bind it and its own use of them. Its viewers may read that.
  - Without, every budget with the use of all its namespaces, which is for administrators.
author: The gpuhold maintainers (!UNKNOWN)
extends_documentation_fragment: [gpuhold.k8s.cluster, gpuhold.k8s.info]
options:
  name:
    description: Return only the budget of this name. The list is empty if there is none.
    type: str
  namespace:
    description: The namespace whose budgets to return.
    type: str
"""

EXAMPLES = r"""
- name: List every budget
  gpuhold.k8s.gpu_budget_info:
  register: found

- name: Name those that are out of hours
  ansible.builtin.debug:
    msg: "{{ found.budgets | selectattr('gpuHours') | selectattr('gpuHours.exhausted') | map(attribute='name') }}"
"""

RETURN = r"""
budgets:
  description:
    - The items of C(kubectl gpu budget -o json).
    - A budget with the scope V(PerNamespace) has an item for each of its namespaces.
  returned: success
  type: list
  elements: dict
  sample:
    - name: acme
      namespace: null
      scope: Shared
      suspended: false
      limits: [{key: total, used: 2, limit: 6, full: false}]
      gpuHours: {used: 412.5, limit: 1000, period: Month, exhausted: false, runsOutAt: null}
      maxDuration: 2w
"""

from ..module_utils.info_module import NAME, NAMESPACE, run_listing_module


def main() -> None:
    run_listing_module("budget", "budgets", {**NAME, **NAMESPACE})


if __name__ == "__main__":
    main()
