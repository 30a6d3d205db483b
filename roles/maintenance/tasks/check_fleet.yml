---
- name: Name the cluster
  ansible.builtin.import_tasks: ../../../playbooks/tasks/name_cluster.yml

- name: Check that there is work to do
  ansible.builtin.assert:
    that: maintenance_tasks_path is file
    fail_msg: >-
      {{ 'There is no file ' ~ maintenance_tasks_path if maintenance_tasks else 'maintenance_tasks is not set' }}.
      Set maintenance_tasks to a file of the tasks to run on each drained host, as in -e maintenance_tasks=reboot.yml.
    quiet: true

# kubelet names a Node after its host by default. Over a local connection that would be the control node's name.
- name: Read the host's own name
  ansible.builtin.command: uname -n
  register: maintenance_own_name
  changed_when: false
  check_mode: false
  when: maintenance_ask_host | bool and (not maintenance_is_local or inventory_hostname in ['localhost', '127.0.0.1', '::1'])

- name: Collect the host's names
  ansible.builtin.set_fact:
    maintenance_identity:
      name: "{{ inventory_hostname }}"
      node_name: "{{ gpu_node_name | default('', true) }}"
      aliases: "{{ [ansible_host | default(''), maintenance_own_name.stdout | default('')] }}"

- name: Ask the cluster for its Nodes
  ansible.builtin.import_tasks: ../../../playbooks/tasks/on_control_node.yml
  vars:
    control_node_tasks: match_nodes.yml

- name: Check that the host has a Node
  ansible.builtin.assert:
    that: inventory_hostname in maintenance_cluster.node_names
    fail_msg: "{{ maintenance_cluster.unmatched[inventory_hostname] | default('') }}"
    quiet: true
