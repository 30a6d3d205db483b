---
- name: Find the hosts' Nodes
  ansible.builtin.import_tasks: offboard_fleet.yml

- name: Take each host out
  ansible.builtin.import_tasks: offboard_host.yml
