---
- name: Name the cluster
  ansible.builtin.import_tasks: ../../../playbooks/tasks/name_cluster.yml

- name: Uninstall from the control node
  ansible.builtin.import_tasks: ../../../playbooks/tasks/on_control_node.yml
  vars:
    control_node_tasks: remove.yml
  run_once: true # noqa: run-once[task]
