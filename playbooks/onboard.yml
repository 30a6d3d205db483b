---
- name: Check the inventory
  ansible.builtin.import_playbook: plays/check_inventory.yml
  vars:
    gpu_roles: [agent]

- name: Report each host's GPUs
  ansible.builtin.import_playbook: plays/onboard.yml

- name: Sum up
  ansible.builtin.import_playbook: plays/sum_up.yml
  vars:
    gpu_playbook: onboard
