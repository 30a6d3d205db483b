---
- name: Take the host out of gpuhold
  ignore_unreachable: "{{ agent_force | bool }}"
  module_defaults:
    group/gpuhold.k8s.cluster: "{{ agent_connection }}"
  vars:
    agent_has_node: "{{ inventory_hostname in agent_cluster.node_names }}"
  block:
    - name: Find each host's Node
      ansible.builtin.import_tasks: identify.yml

    - name: Refuse a host whose claims cannot be checked
      ansible.builtin.fail:
        msg: "{{ agent_cluster.unmatched[inventory_hostname] }} If its Node is gone, set agent_force=true."
      when: not agent_has_node and not agent_force | bool

    - name: Refuse while claims are held there
      gpuhold.k8s.gpu_node:
        name: "{{ agent_node_name }}"
        state: absent
      check_mode: true
      changed_when: false
      diff: false
      when: not agent_force | bool
      delegate_to: localhost
      vars: &control_node
        ansible_connection: local
        ansible_become: false
        ansible_pipelining: true
        ansible_python_interpreter: "{{ ansible_playbook_python }}"

    - name: Remove the systemd unit
      ansible.builtin.import_tasks: systemd_absent.yml
      when: agent_manage_host | bool

    - name: Finish from the control node
      when: agent_has_node
      delegate_to: localhost
      vars: *control_node
      block:
        # A pod that still ran would make the GPUNode again.
        - name: Take the DaemonSet's pod off the Node
          gpuhold.k8s.gpu_agent_nodes:
            modes: "{{ {agent_node_name: 'none'} }}"
            namespace: "{{ agent_namespace }}"
            wait: true
            wait_timeout: "{{ agent_wait_timeout }}"

        - name: Delete the GPUNode
          gpuhold.k8s.gpu_node:
            name: "{{ agent_node_name }}"
            state: absent
            force: "{{ agent_force }}"
