---
- name: Match the hosts to Nodes
  gpuhold.k8s.gpu_cluster_info:
    hosts: "{{ agent_hosts | map(attribute='identity') }}"
  register: agent_cluster
  run_once: true # noqa: run-once[task]
  module_defaults:
    group/gpuhold.k8s.cluster: "{{ agent_connection }}"
