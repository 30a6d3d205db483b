---
- name: Choose the checks for each host's mode
  ansible.builtin.include_tasks:
    file: "{{ role_path }}/tasks/{{ 'check_systemd' if agent_mode == 'systemd' else 'check_node' }}.yml"
