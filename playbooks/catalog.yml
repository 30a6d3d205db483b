---
- name: Check the inventory
  ansible.builtin.import_playbook: plays/check_inventory.yml
  vars:
    gpu_roles: [catalog]

- name: Publish the catalog
  ansible.builtin.import_playbook: plays/catalog.yml

- name: Sum up
  ansible.builtin.import_playbook: plays/sum_up.yml
  vars:
    gpu_playbook: catalog
