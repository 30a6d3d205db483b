---
- name: Check the variables
  ansible.builtin.import_tasks: check_variables.yml
  vars:
    agent_hosts: [{mode: "{{ agent_mode }}"}]

- name: Collect the manifests that this mode needs in the cluster
  ansible.builtin.set_fact:
    agent_rendered: >-
      {{ (agent_base_manifests if agent_mode != 'none' or agent_daemonset | bool else [])
         + (agent_systemd_manifests if agent_mode == 'systemd' else [])
         + (agent_workload_manifests if agent_mode == 'daemonset' or agent_daemonset | bool else []) }}
