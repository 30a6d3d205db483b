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

    - name: Choose the steps for the modes in use
      ansible.builtin.include_tasks: "{{ role_path }}/tasks/{{ agent_step.key }}.yml"
      loop: "{{ agent_cluster_steps | dict2items | selectattr('value') }}"
      loop_control:
        loop_var: agent_step
        label: "{{ agent_step.key }}"
      vars:
        agent_cluster_steps:
          access: "{{ agent_modes | reject('eq', 'none') | length > 0 }}"
          daemonset: "{{ 'daemonset' in agent_modes }}"
          daemonset_absent: "{{ 'daemonset' not in agent_modes and agent_placement.daemonset_unused }}"
