---
- name: Apply the DaemonSet
  gpuhold.k8s.k8s_apply:
    definition: "{{ agent_workload_manifests }}"
    force_conflicts: true
    on_refusal: stop
  diff: "{{ ansible_diff_mode and agent_cluster.installed }}"

- name: Wait until its pods have synced
  gpuhold.k8s.gpu_agent_nodes:
    namespace: "{{ agent_namespace }}"
    wait: true
    replace_pods: true
    wait_timeout: "{{ agent_wait_timeout }}"
  when: agent_wait | bool
