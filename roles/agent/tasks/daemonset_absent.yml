---
# The namespace stays, since it may hold pull secrets.
- name: Remove a DaemonSet that no GPU host needs any more
  gpuhold.k8s.k8s_apply:
    definition: "{{ agent_workload_manifests | map('from_yaml_all') | flatten | rejectattr('kind', 'eq', 'Namespace') }}"
    state: absent
