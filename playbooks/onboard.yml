---
- name: Check the inventory
  ansible.builtin.import_playbook: plays/check_inventory.yml

- name: Report each host's GPUs to the cluster
  hosts: "{{ gpu_hosts_pattern | default('gpu_hosts') }}"
  gather_facts: false
  tasks:
    - name: Check before changing anything
      ansible.builtin.import_role:
        name: gpuhold.k8s.agent
        tasks_from: preflight

    - name: Bind the chosen GPUs to vfio-pci
      ansible.builtin.include_role:
        name: gpuhold.k8s.passthrough
      when: passthrough_gpus | default([], true) | length > 0

    - name: Give each host its agent
      ansible.builtin.import_role:
        name: gpuhold.k8s.agent
        tasks_from: deploy

    - name: Report for the hosts that have none
      when: agent_mode == 'none'
      block:
        - name: Find the GPUs
          gpuhold.k8s.gpu_facts:
            sysfs: "{{ agent_sysfs }}"
            procfs: "{{ agent_procfs }}"
            pod_resources_socket: "{{ agent_pod_resources_socket or omit }}"
          # Only root may open kubelet's socket.
          become: "{{ agent_become }}"

        - name: Write the GPUNode
          ansible.builtin.import_tasks: tasks/on_control_node.yml
          vars:
            control_node_tasks: write_gpu_node.yml

# The GPU hosts are named so that --limit does not skip the play with a warning; none is contacted.
- name: Run the agent on a cluster that has no hosts in the inventory
  hosts: "{{ gpu_hosts_pattern | default('gpu_hosts' if 'gpu_hosts' in groups else 'localhost') }},localhost"
  gather_facts: false
  tasks:
    - name: Set up the cluster's part alone
      ansible.builtin.include_role:
        name: gpuhold.k8s.agent
        tasks_from: without_hosts
      when: gpu_hosts_pattern is undefined and groups.gpu_hosts | default([]) | length == 0

    - name: Sum up
      ansible.builtin.import_tasks: tasks/sum_up.yml
