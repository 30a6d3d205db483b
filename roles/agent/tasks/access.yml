---
- name: Apply the admission policy and RBAC
  gpuhold.k8s.k8s_apply:
    definition: "{{ agent_base_manifests + (agent_systemd_manifests if 'systemd' in agent_modes else []) }}"
    force_conflicts: true
    on_refusal: stop
  diff: "{{ ansible_diff_mode and agent_cluster.installed }}"
  run_once: true # noqa: run-once[task]
  module_defaults:
    group/gpuhold.k8s.cluster: "{{ agent_connection }}"
