---
- name: Check before changing anything
  ansible.builtin.import_tasks: preflight.yml

- name: Give each host its agent
  ansible.builtin.import_tasks: deploy_host.yml

- name: Set up the cluster's part
  ansible.builtin.import_tasks: deploy_cluster.yml
