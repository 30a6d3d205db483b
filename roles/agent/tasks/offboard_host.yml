---
- name: Take the host out of gpuhold
  ignore_unreachable: "{{ agent_force | bool }}"
  module_defaults:
    group/gpuhold.k8s.cluster: "{{ agent_connection }}"
  vars:
    agent_has_node: "{{ inventory_hostname in agent_cluster.node_names }}"
  block:
    - name: Check that the host has a Node, whose claims can be checked
      ansible.builtin.assert:
        that: agent_has_node or agent_force | bool
        fail_msg: "{{ agent_cluster.unmatched[inventory_hostname] | default('') }} If its Node is gone, set agent_force=true."
        quiet: true

    - name: Check the Node's claims
      ansible.builtin.import_tasks: ../../../playbooks/tasks/on_control_node.yml
      vars:
        control_node_tasks: offboard_check.yml

    - name: Remove the systemd unit
      ansible.builtin.include_tasks: systemd_absent.yml
      when: agent_host.has_unit

    - name: Finish from the control node
      ansible.builtin.import_tasks: ../../../playbooks/tasks/on_control_node.yml
      vars:
        control_node_tasks: offboard_node.yml
      when: agent_has_node
