---
- name: Let hosts write their own GPUNodes
  ansible.builtin.import_tasks: ../../../playbooks/tasks/on_control_node.yml
  vars:
    control_node_tasks: access.yml

- name: Build the agent's venv
  ansible.builtin.include_tasks: venv.yml
  when: agent_release not in agent_found.complete and not ansible_check_mode

- name: Run the agent under systemd
  become: "{{ agent_become }}"
  block:
    # Before the unit changes, so that an agent that cannot work never replaces one that does.
    - name: Sync once, to prove the credentials and the socket
      ansible.builtin.command:
        argv: "{{ agent_command + ['--once', '--interval=2m'] }}"
        expand_argument_vars: false
      register: agent_trial
      changed_when: "'\"changed\": true' in agent_trial.stderr | default('')"
      # The unit's new grant can take a moment to reach every API server.
      until: agent_trial.rc | default(0) == 0 or 'refused' not in agent_trial.stderr
      retries: 2
      delay: 2

    - name: Write the unit
      ansible.builtin.template:
        src: gpu-node-agent.service.j2
        dest: "{{ agent_unit_file }}"
        mode: "0644"
      register: agent_unit_written

    # Not a handler: the old venv is removed next, and a later failure must not leave its process running.
    - name: Start the agent, or restart it if the unit changed
      ansible.builtin.systemd_service:
        name: "{{ agent_unit }}"
        enabled: true
        state: "{{ 'restarted' if agent_unit_written is changed else 'started' }}"
        daemon_reload: "{{ agent_unit_written is changed }}"
      when: not (ansible_check_mode and agent_unit_written is changed)

    - name: Remove earlier versions
      ansible.builtin.file:
        path: "{{ item }}"
        state: absent
      loop: "{{ agent_found.releases | reject('eq', agent_release) }}"
