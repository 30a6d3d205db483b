---
- name: Note the mode
  ansible.builtin.set_fact:
    agent_host:
      mode: "{{ agent_mode }}"
      settings: "{{ agent_host_settings }}"

- name: Render for all the hosts' modes
  run_once: true # noqa: run-once[task]
  vars:
    # The playbook adds localhost so that it runs without hosts.
    agent_added_hosts: "{{ ['localhost'] | reject('in', groups.gpu_hosts | default([])) }}"
    agent_host_names: "{{ ansible_play_batch | reject('in', agent_added_hosts) or ansible_play_batch }}"
  block:
    - name: Check the variables
      ansible.builtin.import_tasks: check_variables.yml

    - name: Collect the manifests that these modes need in the cluster
      ansible.builtin.set_fact:
        agent_rendered: >-
          {{ (agent_base_manifests if agent_modes | reject('eq', 'none') else [])
             + (agent_systemd_manifests if 'systemd' in agent_modes else [])
             + (agent_workload_manifests if 'daemonset' in agent_modes else []) }}
        agent_rendered_modes: "{{ agent_modes | unique }}"
