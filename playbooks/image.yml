---
- name: Check the inventory
  ansible.builtin.import_playbook: plays/check_inventory.yml

# The image is built once, on the control node. The hosts are contacted only to import it.
- name: Build gpuhold's image and deliver it
  hosts: "{{ image_hosts_pattern | default(gpu_hosts_pattern) | default('gpu_hosts' if groups.gpu_hosts | default([]) else 'localhost') }}"
  gather_facts: false
  strategy: linear
  tags: [image]
  roles:
    - gpuhold.k8s.image
