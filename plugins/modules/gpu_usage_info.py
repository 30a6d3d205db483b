"""Sum GPU-hours and their cost."""

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_usage_info
short_description: Sum GPU-hours and their cost
version_added: 0.2.0
description:
  - Gives the figures of C(kubectl gpu usage --cost), by default for this month so far, in UTC.
  - Administrators may ask for any time. A namespace's viewers get its own use in this month or the last.
author: The gpuhold maintainers (!UNKNOWN)
extends_documentation_fragment: [gpuhold.k8s.cluster, gpuhold.k8s.info]
options:
  namespace:
    description: Count only this namespace. Tenants must give it.
    type: str
  month:
    description: One whole month, such as V(2030-01), instead of O(start_at) and O(end_at).
    type: str
  start_at:
    description: The first instant that counts. A date alone means that day's first instant in UTC.
    type: str
  end_at:
    description: The first instant that does not count, written in the same way. By default, now.
    type: str
  by:
    description:
      - What each row is for. By default, V(namespace) and V(class).
      - Also V(claim), V(reservation), V(type), V(price), V(budget), and V(label:KEY) for a recorded namespace label.
    type: list
    elements: str
"""

EXAMPLES = r"""
- name: Sum January for each namespace
  gpuhold.k8s.gpu_usage_info:
    month: 2030-01
    by: [namespace]
  register: january
"""

RETURN = r"""
usage:
  description:
    - The items of C(kubectl gpu usage --cost -o json). Each currency has a row of its own.
    - A cost is text, rounded to the cent, or null for usage without a price.
  returned: success
  type: list
  elements: dict
  sample:
    - {namespace: acme, class: l40s, gpuHours: 1.5, gpuSeconds: 5400, cost: "3.75", currency: EUR}
gpu_hours:
  description: The total of units times hours.
  returned: success
  type: float
costs:
  description: The total cost in each currency, as text.
  returned: success
  type: dict
  sample: {EUR: "3.75"}
start_at:
  description: Where the sum begins.
  returned: success
  type: str
  sample: "2030-01-01T00:00:00Z"
end_at:
  description: Where it ends.
  returned: success
  type: str
  sample: "2030-02-01T00:00:00Z"
"""

from typing import Any

from ..module_utils.cluster_module import cluster_module
from ..module_utils.info_module import NAMESPACE, ask

ARGUMENTS: dict[str, Any] = {
    **NAMESPACE,
    "month": {"type": "str"},
    "start_at": {"type": "str"},
    "end_at": {"type": "str"},
    "by": {"type": "list", "elements": "str"},
}
TIME_FLAGS = {"month": "--month", "start_at": "--from", "end_at": "--to"}


def main() -> None:
    module, _ = cluster_module(ARGUMENTS)
    params = module.params
    flags = [f"{flag}={params[option]}" for option, flag in TIME_FLAGS.items() if params[option] is not None]
    found = ask(module, "usage", ["--cost", *flags, *(f"--by={each}" for each in params["by"] or ())])
    module.exit_json(
        changed=False,
        usage=found["items"],
        gpu_hours=found["gpuHours"],
        costs=found["costs"],
        start_at=found["from"],
        end_at=found["to"],
    )


if __name__ == "__main__":
    main()
