---
- name: Refuse settings that cannot work
  ansible.builtin.fail:
    msg: "{{ agent_problems | select | join(' ') }}"
  run_once: true # noqa: run-once[task]
  when: agent_problems | select | length > 0
  vars:
    agent_problems:
      - >-
        {{ '' if 'daemonset' not in agent_modes or agent_image | default('', true) | trim else
           'The agent DaemonSet has no image. Build one with the playbook gpuhold.k8s.image and set binder_image or
           agent_image to it, or set agent_mode to systemd or none.' }}
      - >-
        {{ '' if agent_namespace | string is match('[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$')
              and agent_namespace != binder_namespace | default('gpuhold-system')
              and agent_namespace | string is not match('kube-|default$') else
           'agent_namespace must be a namespace of the agent alone, such as gpuhold-agent.' }}
      - >-
        {{ '' if agent_interval | string | replace(' ', '') is match('(?=.*[1-9])([0-9]+[hms])+$') else
           'agent_interval must be a duration of at least a second, such as 30s or 1m30s.' }}
      - >-
        {{ '' if agent_rollout_step is match('([1-9][0-9]{0,8}|([1-9][0-9]?|100)%)$') else
           'agent_max_unavailable must be a number of Nodes, such as 2, or a percentage from 1% to 100%.' }}
