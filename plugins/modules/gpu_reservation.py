"""Reserve GPUs for a namespace, resize the reservation, or give it back."""

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_reservation
short_description: Reserve GPUs for a namespace, resize the reservation, or give it back
version_added: 0.1.0
description:
  - Creates, changes or deletes a GPUReservation, which holds GPUs on any number of nodes for the unmodified pods and
    VMs of one namespace.
  - Its class, count and node selector cannot change. The task fails rather than give up a hold to change them.
  - An expired reservation stays until it is deleted, so running the task again orders nothing. The task then warns.
    It fails if it is to wait, or gives other times.
  - A namespace administrator's rights are enough.
author: The gpuhold maintainers (!UNKNOWN)
extends_documentation_fragment: gpuhold.k8s.cluster
attributes:
  check_mode:
    description: Uses the server's dry run, so an order that would be refused fails. It does not wait.
    support: full
  diff_mode:
    description: Shows the reservation before and after.
    support: full
options:
  name:
    description: The reservation's name.
    type: str
    required: true
  namespace:
    description: The namespace of the reservation, and of the pods and VMs that draw on it.
    type: str
    required: true
  state:
    description: With V(absent), idle blocks go back at once, and the others as their pods end.
    type: str
    choices: [present, absent]
    default: present
  class_name:
    description: The GPUClass to order from. Required for O(state=present).
    type: str
  count:
    description: The units of one block, which are kept together on one node. No pod can ask for more.
    type: int
    default: 1
  replicas:
    description:
      - How many blocks to hold. Without it a new reservation gets one, and an existing one keeps its number.
      - An increase is never refused. It waits until all its blocks fit, whatever O(queue) says.
    type: int
  node_selector:
    description: Node labels that narrow the class's nodes. Quote values that look like numbers, such as V('12.10').
    type: dict
  pod_selector:
    description:
      - The pods that draw on it without naming it. By default, every pod of the namespace.
      - Either their labels, or a label selector with C(matchLabels) and C(matchExpressions).
    type: dict
  start_at:
    description:
      - Book the GPUs now and hold them from this time, written as O(end_at) is. It cannot change.
      - It needs O(end_at) or O(duration), and a budget with C(maxAdvance).
    type: str
  end_at:
    description:
      - When it ends, such as V(2030-01-31T18:00:00+01:00). A date alone means that day's first instant in UTC.
      - Of O(end_at), O(duration) and O(idle_timeout), the earliest wins. At the end its pods and VMs are deleted.
      - All three can change, and one that an earlier run set and this one leaves out is removed. A budget or another
        tenant's booking can refuse a later end.
    type: str
  duration:
    description: How long it lasts from its start, such as V(90m), V(1.5h) or V(2w).
    type: str
  idle_timeout:
    description: End it once nothing has run on it for this long.
    type: str
  labels:
    description:
      - The reservation's labels. They can change, and one that an earlier run set and this one leaves out is removed.
      - Quote values that look like numbers.
    type: dict
  annotations:
    description: The reservation's annotations, kept in the same way as O(labels).
    type: dict
  queue:
    description: When capacity or budget is short, or the class is missing, queue the order instead of failing.
    type: bool
    default: false
  wait:
    description:
      - Wait until all its blocks are held or, for O(state=absent), until the reservation is gone.
      - Before O(start_at), it waits only until they are booked. RV(phase) is then V(Scheduled), and RV(ready) false.
      - A failed wait gives the reservation's own reason, and leaves the order in place.
    type: bool
    default: false
  wait_timeout:
    description: Seconds to wait.
    type: int
    default: 120
"""

EXAMPLES = r"""
- name: Reserve eight H100 on each of four nodes, or fail and say why
  gpuhold.k8s.gpu_reservation:
    name: pretrain
    namespace: acme
    class_name: h100-sxm5-80gb
    count: 8
    replicas: 4
    labels: {contract: c-1042}
    wait: true

- name: Keep six L40S for the inference pods only
  gpuhold.k8s.gpu_reservation:
    name: serving
    namespace: acme
    class_name: l40s
    replicas: 6
    pod_selector: {app: inference}
    queue: true

- name: Book eight H100 for two weeks from a Monday morning
  gpuhold.k8s.gpu_reservation:
    name: finetune
    namespace: acme
    class_name: h100-sxm5-80gb
    count: 8
    start_at: 2030-01-07T09:00:00+01:00
    duration: 2w
    wait: true

- name: Give a reservation back
  gpuhold.k8s.gpu_reservation:
    name: pretrain
    namespace: acme
    state: absent
"""

RETURN = r"""
phase:
  description: V(Pending), V(Scheduled), V(Active) or V(Expired). Null when there is no reservation any more.
  returned: always
  type: str
  sample: Active
ready:
  description: Whether it holds all the blocks that it now asks for.
  returned: always
  type: bool
replicas:
  description: The blocks that are held and open to new pods.
  returned: always
  type: int
held_units:
  description: The units that are held and billed, also in blocks that are leaving.
  returned: always
  type: int
used_units:
  description: The units that its pods have. This may lag by seconds.
  returned: always
  type: int
start_at:
  description: The start that was booked, or null.
  returned: always
  type: str
  sample: "2030-01-17T00:00:00Z"
expires_at:
  description: When it ends as things stand, or null. Without O(wait), it may not show this task's change yet.
  returned: always
  type: str
  sample: "2030-01-31T17:00:00Z"
reason:
  description: The reason of its C(Waiting) condition, or why the order was refused. Otherwise null.
  returned: always
  type: str
  sample: Capacity
"""

from typing import Any

from ..module_utils.order_module import run_order_module
from ..module_utils.reservations import Reservations, reservation_spec

ARGUMENTS: dict[str, Any] = {"replicas": {"type": "int"}, "pod_selector": {"type": "dict"}, "start_at": {"type": "str"}}


def main() -> None:
    run_order_module(
        Reservations, ARGUMENTS, lambda params: reservation_spec(params["replicas"], params["pod_selector"])
    )


if __name__ == "__main__":
    main()
