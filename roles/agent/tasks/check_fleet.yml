---
- name: Name the cluster
  ansible.builtin.import_tasks: ../../../playbooks/tasks/name_cluster.yml

- name: Find each host's Node
  ansible.builtin.import_tasks: identify.yml

- name: Check the cluster's part
  ansible.builtin.import_tasks: check_cluster.yml
