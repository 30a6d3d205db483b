---
- name: Work out the listed catalog on the control node
  ansible.builtin.import_tasks: ../../../playbooks/tasks/on_control_node.yml
  vars:
    control_node_tasks: read_listed.yml
