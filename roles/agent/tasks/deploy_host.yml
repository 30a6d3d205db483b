---
- name: Choose the steps for each host's mode
  ansible.builtin.include_tasks: "{{ role_path }}/tasks/{{ agent_step.key }}.yml"
  loop: "{{ agent_host_steps | dict2items | selectattr('value') }}"
  loop_control:
    loop_var: agent_step
    label: "{{ agent_step.key }}"
  vars:
    # Hosts with different lists may take their steps in any order.
    agent_host_steps:
      systemd: "{{ agent_mode == 'systemd' }}"
      systemd_absent: "{{ agent_mode != 'systemd' and agent_host.has_unit }}"
      report: "{{ agent_mode == 'none' and agent_report_now | default(false) }}"
