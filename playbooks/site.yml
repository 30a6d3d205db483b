---
- name: Install gpuhold in the cluster
  ansible.builtin.import_playbook: install.yml

- name: Report each host's GPUs
  ansible.builtin.import_playbook: onboard.yml

- name: Publish the catalog
  ansible.builtin.import_playbook: catalog.yml
