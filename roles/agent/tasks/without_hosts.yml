---
- name: Set up the cluster's part alone
  vars:
    agent_node_modes: {}
  block:
    - name: Note the mode
      ansible.builtin.set_fact:
        agent_host:
          mode: "{{ agent_mode }}"

    - name: Read the cluster's version and CRDs
      gpuhold.k8s.gpu_cluster_info:
      register: agent_cluster
      delegate_to: localhost
      vars:
        ansible_connection: local
        ansible_become: false
        ansible_pipelining: true
        ansible_python_interpreter: "{{ ansible_playbook_python }}"
      module_defaults:
        group/gpuhold.k8s.cluster: "{{ agent_connection }}"

    - name: Check before changing anything
      ansible.builtin.import_tasks: check_cluster.yml

    - name: Let hosts write their own GPUNodes
      ansible.builtin.import_tasks: access.yml

    - name: Run the DaemonSet
      ansible.builtin.import_tasks: daemonset.yml
