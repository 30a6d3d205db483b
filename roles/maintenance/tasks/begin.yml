---
- name: Begin the maintenance, and drain the Node
  gpuhold.k8s.gpu_maintenance:
  register: maintenance_begun
  module_defaults:
    gpuhold.k8s.gpu_maintenance: "{{ maintenance_beginning }}"
