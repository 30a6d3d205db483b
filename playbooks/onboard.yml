---
- name: Report each host's GPUs to the cluster
  hosts: "{{ gpu_hosts_pattern | default('gpu_hosts') }}"
  gather_facts: false
  vars:
    gpu_is_local: "{{ ansible_connection | default('ssh') in ['local', 'ansible.builtin.local'] }}"
  module_defaults:
    group/gpuhold.k8s.cluster:
      kubeconfig: "{{ gpu_kubeconfig | default('') | gpuhold.k8s.resolve_kubeconfig }}"
      context: "{{ gpu_context | default(omit, true) }}"
  tasks:
    # kubelet names a Node after its host by default, whatever the inventory calls it.
    - name: Read the host's own name
      ansible.builtin.command: uname -n
      register: gpu_uname
      changed_when: false
      check_mode: false
      when:
        - not gpu_node_name | default('')
        # Over a local connection this is the control node's name, which fits only localhost.
        - not gpu_is_local or inventory_hostname in ['localhost', '127.0.0.1', '::1']

    - name: Find the GPUs
      gpuhold.k8s.gpu_facts:
        sysfs: "{{ gpu_sysfs | default(omit) }}"
        procfs: "{{ gpu_procfs | default(omit) }}"
        pod_resources_socket: "{{ gpu_pod_resources_socket | default(omit) }}"
      # Only root may open kubelet's socket.
      become: "{{ gpu_become | default(not gpu_is_local) }}"

    - name: Collect the host's names
      ansible.builtin.set_fact:
        gpu_host_identity:
          name: "{{ inventory_hostname }}"
          node_name: "{{ gpu_node_name | default('', true) }}"
          aliases: "{{ [ansible_host | default(''), gpu_uname.stdout | default('')] }}"

    - name: Write from the control node, so that no host holds the kubeconfig
      delegate_to: localhost
      vars:
        ansible_connection: local
        ansible_become: false
        ansible_pipelining: true
        ansible_python_interpreter: "{{ ansible_playbook_python }}"
      block:
        - name: Match the hosts to Nodes
          gpuhold.k8s.gpu_cluster_info:
            hosts: "{{ ansible_play_batch | map('extract', hostvars, 'gpu_host_identity') }}"
          run_once: true # noqa: run-once[task]
          register: gpu_cluster

        - name: Refuse a cluster without gpuhold
          ansible.builtin.fail:
            msg: >-
              {{ gpu_cluster.blockers | join(' ')
                 or 'The gpuhold CRDs are missing from the cluster. Run the playbook gpuhold.k8s.install first.' }}
          run_once: true # noqa: run-once[task]
          when: gpu_cluster.blockers | length > 0 or not (gpu_cluster.installed or ansible_check_mode)

        - name: Refuse a host without a Node
          ansible.builtin.fail:
            msg: "{{ gpu_cluster.unmatched[inventory_hostname] }}"
          when: inventory_hostname in gpu_cluster.unmatched

        - name: Write the GPUNode
          gpuhold.k8s.gpu_node:
            name: "{{ gpu_cluster.node_names[inventory_hostname] }}"
            facts: "{{ ansible_facts.gpu }}"
