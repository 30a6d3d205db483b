---
- name: Preview the maintenance
  gpuhold.k8s.gpu_maintenance:
  check_mode: true
  changed_when: false
  register: maintenance_preview
  module_defaults:
    gpuhold.k8s.gpu_maintenance: "{{ maintenance_beginning }}"

- name: Show what it affects
  ansible.builtin.debug:
    msg: "{{ maintenance_node ~ ' has finished ' ~ maintenance_id ~ ' already.' if maintenance_preview.done else maintenance_effects }}"
  vars:
    maintenance_effects:
      holds: "{{ maintenance_preview.holds }}"
      pods to evict: "{{ maintenance_preview.pods }}"
      must come back with: "{{ maintenance_preview.expected }}"
