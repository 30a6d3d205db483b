#!/usr/bin/python
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_vfio
short_description: Bind GPUs to vfio-pci, now and after a reboot
version_added: 0.1.0
description:
  - Binds the chosen GPUs, and their cards' other functions in the same IOMMU group, to vfio-pci, and saves that
    as driverctl overrides. It also undoes it.
  - Where the running kernel has a variant of vfio-pci for a card, such as Grace Hopper's, that is taken instead.
  - Before it changes anything, it refuses a GPU that is in use, has VFs or vGPUs, is the boot display, has no IOMMU
    group, or shares its group with anything but its own functions and bridges. One refusal stops all of a host's GPUs.
  - It never reboots, and never edits the kernel's command line.
author:
  - The gpuhold maintainers
requirements:
  - Python 3.9 or newer, driverctl and root
  - grpcio and protobuf, on a host with kubelet
options:
  gpus:
    description:
      - PCI addresses such as V(0000:41:00.0), models such as V(L40S), or IDs such as V(10de:26b9). Quote addresses.
      - A model stands for all such cards. One that the host lacks is a warning, and a wrong address is an error.
    type: list
    elements: str
    required: true
  state:
    description: V(absent) removes the overrides and gives the functions back to the host's drivers.
    type: str
    choices: [present, absent]
    default: present
  ask_kubelet:
    description:
      - Refuse a GPU that a pod holds, and any GPU while the host's kubelet cannot be asked.
      - Processes that have the GPU open are looked for either way.
    type: bool
    default: true
  pod_resources_socket:
    description: The path of kubelet's pod-resources socket. If unset, the known places are tried.
    type: path
  sysfs:
    description: Where the host's sysfs is mounted. driverctl knows only the default, so another needs check mode.
    type: path
    default: /sys
  procfs:
    description: Where the host's procfs is mounted.
    type: path
    default: /proc
attributes:
  check_mode:
    description: Can run in check mode.
    support: full
    details: It gives the same refusals, and needs no driverctl.
  diff_mode:
    description: Reports what changed in diff mode.
    support: full
seealso:
  - module: gpuhold.k8s.gpu_facts
"""

EXAMPLES = r"""
- name: Make every L40S and one more card ready for passthrough
  gpuhold.k8s.gpu_vfio:
    gpus: [L40S, "0000:c1:00.0"]
  become: true

- name: Give them back to the host
  gpuhold.k8s.gpu_vfio:
    gpus: [L40S, "0000:c1:00.0"]
    state: absent
  become: true
"""

RETURN = r"""
functions:
  description:
    - Each PCI function concerned, with its driver before the task and after it.
    - In check mode, a driver that the kernel would choose is null.
  returned: success
  type: list
  elements: dict
  sample: [{pci_address: "0000:41:00.0", changed: true, previous_driver: nouveau, driver: vfio-pci}]
driverctl_missing:
  description: Whether driverctl is needed and not installed. Outside check mode that fails the task.
  returned: success
  type: bool
refusals:
  description: Every reason for which nothing was changed, each with its fix.
  returned: when the task was refused
  type: list
  elements: str
"""

import os
from functools import partial
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.gpuhold_host.blocked_reads import without_blocking
from ..module_utils.gpuhold_host.pci import Bus, SysfsError, scan
from ..module_utils.gpuhold_host.sysfs import bus_in, link_name
from ..module_utils.gpuhold_host.vfio_apply import BindError, Rebinder, run_driverctl
from ..module_utils.gpuhold_host.vfio_plan import Plan, Planner, Step
from ..module_utils.gpuhold_host.vfio_users import Users


def report(bus: Bus, plan: Plan, applied: bool) -> dict[str, Any]:
    def driver(step: Step) -> str | None:
        if not step.rebind:
            return step.before.driver
        return link_name(f"{bus.path(step.address)}/driver") if applied else step.saved

    changes = plan.changes
    return {
        "changed": bool(changes),
        "functions": [
            {
                "pci_address": step.address,
                "changed": step.changes,
                "previous_driver": step.before.driver,
                "driver": driver(step),
            }
            for step in plan.steps.values()
        ],
        "diff": {
            "before": {step.address: {"driver": step.before.driver, "at_boot": step.before.saved} for step in changes},
            "after": {step.address: {"driver": driver(step), "at_boot": step.saved} for step in changes},
        },
    }


def make_plan(options: dict[str, Any]) -> tuple[Bus, Plan]:
    bus = scan(options["sysfs"])
    users = Users(bus, options["procfs"], options["pod_resources_socket"], options["ask_kubelet"])
    planner = Planner(bus, options["procfs"], users)
    return bus, planner.bind(options["gpus"]) if options["state"] == "present" else planner.release(options["gpus"])


def run(module: Any) -> dict[str, Any]:
    options = module.params
    present = options["state"] == "present"
    bus, plan = without_blocking(partial(make_plan, options), bus_in)

    driverctl = module.get_bin_path("driverctl")
    # Without it, the saved overrides of a finished host would not be applied at boot.
    driverctl_missing = not driverctl and any(present or step.rebind for step in plan.steps.values())
    if plan.changes and bus.sysfs == "/sys" and os.geteuid():
        plan.refusals.append("Only root can see who uses a GPU and change its driver. Set become: true.")
    if plan.changes and bus.sysfs != "/sys" and not module.check_mode:
        plan.refusals.append(f"driverctl works on /sys and not on {bus.sysfs}. Unset sysfs, or use check mode.")
    if driverctl_missing and not module.check_mode:
        plan.refusals.append("driverctl is missing. Install that package, or use the role gpuhold.k8s.passthrough.")
    if plan.refusals:
        module.fail_json(msg=" ".join([*plan.refusals, "Nothing was changed."]), refusals=plan.refusals)

    for warning in plan.warnings:
        module.warn(warning)
    if not module.check_mode:
        Rebinder(bus, partial(run_driverctl, driverctl)).apply(plan.changes)
    return {**report(bus, plan, not module.check_mode), "driverctl_missing": driverctl_missing}


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "gpus": {"type": "list", "elements": "str", "required": True},
            "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
            "ask_kubelet": {"type": "bool", "default": True},
            "pod_resources_socket": {"type": "path"},
            "sysfs": {"type": "path", "default": "/sys"},
            "procfs": {"type": "path", "default": "/proc"},
        },
        supports_check_mode=True,
    )
    try:
        module.exit_json(**run(module))
    except (SysfsError, BindError) as error:
        module.fail_json(msg=str(error))


if __name__ == "__main__":
    main()
