---
- name: Manage the DaemonSet
  run_once: true # noqa: run-once[task]
  module_defaults:
    group/gpuhold.k8s.cluster: "{{ agent_connection }}"
  block:
    - name: Label the Nodes that the DaemonSet must leave alone
      gpuhold.k8s.gpu_agent_nodes:
        modes: "{{ agent_node_modes }}"
        namespace: "{{ agent_namespace }}"
      register: agent_placement

    - name: Apply the DaemonSet
      gpuhold.k8s.k8s_apply:
        definition: "{{ agent_workload_manifests }}"
        force_conflicts: true
        on_refusal: stop
      when: "'daemonset' in agent_modes"

    - name: Wait until its pods have synced
      gpuhold.k8s.gpu_agent_nodes:
        namespace: "{{ agent_namespace }}"
        wait: true
        replace_pods: true
        wait_timeout: "{{ agent_wait_timeout }}"
      when: "'daemonset' in agent_modes and agent_wait | bool"

    # The namespace stays, since it may hold pull secrets.
    - name: Remove a DaemonSet that no GPU host needs any more
      gpuhold.k8s.k8s_apply:
        definition: "{{ agent_workload_manifests | map('from_yaml_all') | flatten | rejectattr('kind', 'eq', 'Namespace') }}"
        state: absent
      when: "'daemonset' not in agent_modes and agent_placement.daemonset_unused"
