---
- name: Set everything up
  ansible.builtin.import_playbook: gpuhold.k8s.site
