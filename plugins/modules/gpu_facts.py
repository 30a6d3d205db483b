#!/usr/bin/python
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_facts
short_description: Gather facts about a host's GPUs
version_added: 0.1.0
description:
  - Finds NVIDIA, AMD, Intel and Gaudi GPUs in sysfs, with their virtual functions, vGPU profiles, drivers and
    readiness for passthrough. It needs no vendor tool, no driver and no cluster.
  - Where kubelet runs, it also reports what the device plugins offer and which pods hold each GPU.
  - A host without GPUs, kubelet or grpcio is not a failure. What is unknown is null.
author:
  - The gpuhold maintainers
requirements:
  - Python 3.9 or newer
  - grpcio and protobuf, and root, to ask kubelet
options:
  sysfs:
    description: Where the host's sysfs is mounted.
    type: path
    default: /sys
  procfs:
    description: Where the host's procfs is mounted.
    type: path
    default: /proc
  pod_resources_socket:
    description:
      - The path of kubelet's pod-resources socket.
      - If unset, the places where kubeadm, k3s, RKE2, k0s and MicroK8s put it are tried.
    type: path
  vendor_tools:
    description:
      - Ask C(nvidia-smi) and C(hl-smi), where they are installed, for the facts that sysfs and procfs do not show.
      - A tool that is missing, fails or hangs leaves those facts null.
    type: bool
    default: true
  vendor_tools_timeout:
    description: How many seconds each tool may take.
    type: float
    default: 10
  fact_path:
    description: Ignored. Ansible passes a play's C(fact_path) to every module in C(ansible_facts_modules).
    type: path
attributes:
  check_mode:
    description: Can run in check mode.
    support: full
  diff_mode:
    description: Reports what changed in diff mode.
    support: N/A
    details: It changes nothing.
  facts:
    description: Returns C(ansible_facts).
    support: full
seealso:
  - module: gpuhold.k8s.gpu_node
"""

EXAMPLES = r"""
- name: Gather GPU facts
  gpuhold.k8s.gpu_facts:
  become: true

- name: Show what keeps each GPU from passthrough
  ansible.builtin.debug:
    msg: "{{ ansible_facts.gpu.devices | map(attribute='passthrough.blockers') | flatten }}"
"""

RETURN = r"""
ansible_facts:
  description: Facts to add to the host.
  returned: always
  type: dict
  contains:
    gpu:
      description: The host's GPUs.
      type: dict
      contains:
        count:
          description: Physical cards. Virtual functions are not counted.
          type: int
        vendors:
          description: Physical cards by vendor, which is V(nvidia), V(amd), V(intel) or V(habana).
          type: dict
          sample: {nvidia: 1}
        resource_names:
          description: The extended resources whose devices are GPUs. Null if kubelet was unreachable.
          type: list
          elements: str
        degraded:
          description: The resources that are still offered with lost cards. Null if kubelet was unreachable.
          type: list
          elements: dict
          sample: [{resource_name: nvidia.com/AD102GL_L40S, usable: 3, missing: ["42"]}]
        unknown_ids:
          description:
            - The offered devices of GPU resources whose IDs have no known form. They are counted, but map to no card.
            - Null if kubelet was unreachable.
          type: list
          elements: dict
          sample: [{resource_name: habana.ai/gaudi, ids: [AM12345678]}]
        sysfs:
          description: Whether the PCI bus could be listed, and if not, why.
          type: dict
          sample: {readable: true, error: null}
        kubelet:
          description: Whether kubelet answered, and if not, why.
          type: dict
          sample: {reachable: true, error: null}
        devices:
          description:
            - Every GPU function, by PCI address. C(function) is V(whole), V(pf) or V(vf).
            - C(used_by) is kubelet's view, which can include a pod that has just finished.
          type: list
          elements: dict
          sample:
            - pci_address: "0000:41:00.0"
              vendor: nvidia
              vendor_id: "10de"
              device_id: "26b9"
              model: L40S
              function: whole
              vfs: 0
              parent: null
              profile: null
              driver: vfio-pci
              numa_node: 0
              iommu_group: 42
              responding: true
              resource_name: nvidia.com/AD102GL_L40S
              healthy: true
              allocatable: 1
              uuid: null
              driver_version: null
              product_name: null
              memory_mib: null
              serial: null
              firmware_version: null
              partition_mode: null
              link: {current_speed: 2.5, max_speed: 16.0, current_width: 16, max_width: 16}
              used_by: [{namespace: tenant-a, pod: trainer}]
              passthrough: {ready: true, blockers: []}
        plugin_resources:
          description:
            - Each device-plugin resource with its devices' IDs and holders, for M(gpuhold.k8s.gpu_node).
            - Null if kubelet was unreachable.
          type: list
          elements: dict
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.gpuhold_host.inventory import gather
from ..module_utils.gpuhold_host.own_process import in_own_process

MAX_TOOL_TIMEOUT = 3600


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "sysfs": {"type": "path", "default": "/sys"},
            "procfs": {"type": "path", "default": "/proc"},
            "pod_resources_socket": {"type": "path"},
            "vendor_tools": {"type": "bool", "default": True},
            "vendor_tools_timeout": {"type": "float", "default": 10},
            "fact_path": {"type": "path"},
        },
        supports_check_mode=True,
    )
    options = module.params
    if not 0 < options["vendor_tools_timeout"] <= MAX_TOOL_TIMEOUT:
        module.fail_json(
            msg=f"vendor_tools_timeout must be above 0 and at most {MAX_TOOL_TIMEOUT} seconds. "
            "To run no tool, set vendor_tools to false."
        )
    places = options["sysfs"], options["procfs"], options["pod_resources_socket"]
    tool_timeout = options["vendor_tools_timeout"] if options["vendor_tools"] else None
    facts, warnings = in_own_process(lambda: gather(*places, tool_timeout=tool_timeout))
    for warning in warnings:
        module.warn(warning)
    module.exit_json(changed=False, ansible_facts={"gpu": facts})


if __name__ == "__main__":
    main()
