---
- name: Find the GPUs
  gpuhold.k8s.gpu_facts:
    sysfs: "{{ agent_sysfs }}"
    procfs: "{{ agent_procfs }}"
    pod_resources_socket: "{{ agent_pod_resources_socket or omit }}"
    # The agent runs none either, and a GPUNode must read the same whichever of the two wrote it.
    vendor_tools: false
  # Only root may open kubelet's socket.
  become: "{{ agent_become }}"

- name: Write the GPUNode
  ansible.builtin.import_tasks: ../../../playbooks/tasks/on_control_node.yml
  vars:
    control_node_tasks: write_gpu_node.yml
