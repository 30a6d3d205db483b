---
- name: Check before changing anything
  ansible.builtin.import_tasks: check_fleet.yml

- name: Maintain each host
  ansible.builtin.import_tasks: maintain_host.yml
