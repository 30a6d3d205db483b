---
- name: Check the variables
  ansible.builtin.assert:
    that: agent_problems | length == 0
    fail_msg: "{{ agent_problems | join(' ') }}"
    quiet: true
  run_once: true # noqa: run-once[task]
  vars:
    agent_problems: "{{ agent_checks | selectattr('wrong') | map(attribute='say') }}"
    agent_checks:
      - wrong: "{{ 'daemonset' in agent_modes and not agent_pod_settings.agent_image | default('', true) | trim }}"
        say: >-
          The agent DaemonSet has no image. Build one with the playbook gpuhold.k8s.image and set binder_image or
          agent_image to it, or set agent_mode to systemd or none.

      - wrong: >-
          {{ agent_namespace | string is not match('[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$')
             or agent_namespace == binder_namespace | default('gpuhold-system')
             or agent_namespace | string is match('kube-|default$') }}
        say: agent_namespace must be a namespace of the agent alone, such as gpuhold-agent.

      - wrong: >-
          {{ agent_hosts | map(attribute='settings.agent_interval') | map('string') | map('replace', ' ', '')
             | reject('match', '(?=.*[1-9])([0-9]+[hms])+$') | length > 0 }}
        say: agent_interval must be a duration of at least a second, such as 30s or 1m30s.

      - wrong: "{{ agent_pod_settings.agent_rollout_step is not match('([1-9][0-9]{0,8}|([1-9][0-9]?|100)%)$') }}"
        say: agent_max_unavailable must be a number of Nodes, such as 2, or a percentage from 1% to 100%.
