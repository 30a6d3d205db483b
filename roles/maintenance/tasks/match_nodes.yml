---
- name: Match the hosts to Nodes
  gpuhold.k8s.gpu_cluster_info:
    hosts: "{{ ansible_play_batch | map('extract', hostvars, 'maintenance_identity') }}"
  register: maintenance_cluster
  run_once: true # noqa: run-once[task]
  module_defaults:
    group/gpuhold.k8s.cluster: "{{ maintenance_connection }}"
