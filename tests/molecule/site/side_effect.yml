---
- name: Check mode left the cluster fresh
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Look for the CRDs
      gpuhold.k8s.gpu_cluster_info:
        kubeconfig: "{{ gpu_kubeconfig }}"
      register: cluster
      failed_when: cluster.installed
