---
- name: Name the cluster
  ansible.builtin.import_tasks: ../../../playbooks/tasks/name_cluster.yml

- name: Find each host's Node
  ansible.builtin.import_tasks: identify.yml
  ignore_unreachable: "{{ agent_force | bool }}"
