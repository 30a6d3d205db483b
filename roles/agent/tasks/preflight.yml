---
- name: Check the hosts together
  ansible.builtin.import_tasks: check_fleet.yml

- name: Check each host
  ansible.builtin.import_tasks: check_host.yml
