---
- name: Check the inventory
  ansible.builtin.import_playbook: plays/check_inventory.yml
  vars:
    gpu_roles: [binder, agent, catalog]

- name: Install gpuhold in the cluster
  ansible.builtin.import_playbook: plays/install.yml

- name: Report each host's GPUs
  ansible.builtin.import_playbook: plays/onboard.yml

- name: Publish the catalog
  ansible.builtin.import_playbook: plays/catalog.yml

- name: Sum up
  ansible.builtin.import_playbook: plays/sum_up.yml
  vars:
    gpu_playbook: site
