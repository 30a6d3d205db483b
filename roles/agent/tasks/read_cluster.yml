---
- name: Read the cluster's version and CRDs
  gpuhold.k8s.gpu_cluster_info:
  register: agent_cluster
  module_defaults:
    group/gpuhold.k8s.cluster: "{{ agent_connection }}"
