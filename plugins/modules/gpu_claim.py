"""Order GPUs, or give them back."""

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_claim
short_description: Order GPUs, or give them back
version_added: 0.1.0
description:
  - Creates or deletes a GPUClaim, which holds GPUs on one node, running or not, until it ends or is deleted.
  - A claim's class, count and node selector cannot change. The task fails rather than give up a hold to change them.
  - An expired claim stays until it is deleted, so running the task again orders nothing. The task then warns. It fails
    if it is to wait, or gives other times.
  - A namespace administrator's rights are enough.
author: The gpuhold maintainers (!UNKNOWN)
extends_documentation_fragment: gpuhold.k8s.cluster
attributes:
  check_mode:
    description: Uses the server's dry run, so an order that would be refused fails. It does not wait.
    support: full
  diff_mode:
    description: Shows the claim before and after.
    support: full
options:
  name:
    description: The claim's name, by which pods and VMs refer to it.
    type: str
    required: true
  namespace:
    description: The namespace of the claim, and of the pods and VMs that use it.
    type: str
    required: true
  state:
    description: With V(absent), the GPUs go back once nothing runs on them.
    type: str
    choices: [present, absent]
    default: present
  class_name:
    description: The GPUClass to order from. Required for O(state=present).
    type: str
  count:
    description: How many units to hold, all on one node.
    type: int
    default: 1
  node_selector:
    description: Node labels that narrow the class's nodes. Quote values that look like numbers, such as V('12.10').
    type: dict
  end_at:
    description:
      - When it ends, such as V(2030-01-31T18:00:00+01:00). A date alone means that day's first instant in UTC.
      - Of O(end_at), O(duration) and O(idle_timeout), the earliest wins. At the end its pods and VMs are deleted.
      - All three can change, and one that an earlier run set and this one leaves out is removed. A budget or another
        tenant's booking can refuse a later end.
    type: str
  duration:
    description: How long it lasts from when it is first held, such as V(90m), V(1.5h) or V(2w).
    type: str
  idle_timeout:
    description: End it once nothing has run on it for this long.
    type: str
  labels:
    description:
      - The claim's labels. They can change, and one that an earlier run set and this one leaves out is removed.
      - Quote values that look like numbers.
    type: dict
  annotations:
    description: The claim's annotations, kept in the same way as O(labels).
    type: dict
  queue:
    description: When capacity or budget is short, or the class is missing, queue the order instead of failing.
    type: bool
    default: false
  wait:
    description:
      - Wait until the GPUs are held with the end that was asked for or, for O(state=absent), until the claim is gone.
      - A failed wait gives the claim's own reason, and leaves the order in place.
    type: bool
    default: false
  wait_timeout:
    description: Seconds to wait.
    type: int
    default: 120
"""

EXAMPLES = r"""
- name: Hold two L40S, or fail and say why
  gpuhold.k8s.gpu_claim:
    name: train
    namespace: acme
    class_name: l40s
    count: 2
    labels: {team: vision}
    wait: true
  register: train

- name: Queue for eight H100, for up to an hour
  gpuhold.k8s.gpu_claim:
    name: pretrain
    namespace: acme
    class_name: h100-sxm5-80gb
    count: 8
    queue: true
    wait: true
    wait_timeout: 3600

- name: Hold one for two weeks, unless it stands idle for a day
  gpuhold.k8s.gpu_claim:
    name: notebook
    namespace: acme
    class_name: l40s
    duration: 2w
    idle_timeout: 1d

- name: Give them back
  gpuhold.k8s.gpu_claim:
    name: train
    namespace: acme
    state: absent
"""

RETURN = r"""
phase:
  description: V(Pending), V(Bound), V(Attached), V(Lost) or V(Expired). Null when there is no claim any more.
  returned: always
  type: str
  sample: Bound
node_name:
  description: The node where the GPUs are held, or null.
  returned: always
  type: str
  sample: gpu-1
resource_name:
  description: The extended resource that is held there, or null.
  returned: always
  type: str
  sample: nvidia.com/AD102GL_L40S
held_since:
  description: When the present hold began, or null.
  returned: always
  type: str
  sample: "2026-01-31T09:00:00Z"
expires_at:
  description: When it ends as things stand, or null. Without O(wait), it may not show this task's change yet.
  returned: always
  type: str
  sample: "2030-01-31T17:00:00Z"
reason:
  description: The reason of the claim's C(Waiting) condition, or why the order was refused. Otherwise null.
  returned: always
  type: str
  sample: Capacity
"""

from ..module_utils.claims import Claims
from ..module_utils.order_module import run_order_module


def main() -> None:
    run_order_module(Claims)


if __name__ == "__main__":
    main()
