---
- name: Check the inventory
  ansible.builtin.import_playbook: plays/check_inventory.yml
  vars:
    gpu_roles: [binder]

- name: Install gpuhold in the cluster
  ansible.builtin.import_playbook: plays/install.yml

- name: Sum up
  ansible.builtin.import_playbook: plays/sum_up.yml
  vars:
    gpu_playbook: install
