---
- name: Name the cluster
  ansible.builtin.import_tasks: ../../../playbooks/tasks/name_cluster.yml

- name: Note the mode
  ansible.builtin.set_fact:
    agent_host:
      mode: "{{ agent_mode }}"
      settings: "{{ agent_host_settings }}"

- name: Read the cluster
  ansible.builtin.import_tasks: ../../../playbooks/tasks/on_control_node.yml
  vars:
    control_node_tasks: read_cluster.yml

- name: Check before changing anything
  ansible.builtin.import_tasks: check_cluster.yml

- name: Run the DaemonSet
  ansible.builtin.import_tasks: ../../../playbooks/tasks/on_control_node.yml
  vars:
    control_node_tasks: place.yml
    agent_node_modes: {}
