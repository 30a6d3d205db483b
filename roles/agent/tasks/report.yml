---
- name: Find the GPUs
  gpuhold.k8s.gpu_facts:
    sysfs: "{{ agent_sysfs }}"
    procfs: "{{ agent_procfs }}"
    pod_resources_socket: "{{ agent_pod_resources_socket or omit }}"
    vendor_tools: "{{ gpu_vendor_tools | default(omit) }}"
    vendor_tools_timeout: "{{ gpu_vendor_tools_timeout | default(omit) }}"
  # Only root may open kubelet's socket.
  become: "{{ agent_become }}"

- name: Write the GPUNode
  ansible.builtin.import_tasks: ../../../playbooks/tasks/on_control_node.yml
  vars:
    control_node_tasks: write_gpu_node.yml
