---
- name: Name the cluster
  ansible.builtin.import_tasks: ../../../playbooks/tasks/name_cluster.yml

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

    - name: Check the Node's claims
      ansible.builtin.import_tasks: ../../../playbooks/tasks/on_control_node.yml
      vars:
        control_node_tasks: offboard_check.yml

    - name: Remove the systemd unit
      ansible.builtin.import_tasks: systemd_absent.yml
      when: agent_manage_host | bool

    - name: Finish from the control node
      ansible.builtin.import_tasks: ../../../playbooks/tasks/on_control_node.yml
      vars:
        control_node_tasks: offboard_node.yml
      when: agent_has_node
