---
- name: Let hosts write their own GPUNodes
  ansible.builtin.import_tasks: ../../../playbooks/tasks/on_control_node.yml
  vars:
    control_node_tasks: access.yml

- name: Install the systemd unit
  ansible.builtin.include_tasks: systemd.yml
  when: agent_mode == 'systemd'

- name: Remove a systemd unit left from before
  ansible.builtin.include_tasks: systemd_absent.yml
  when: agent_mode != 'systemd' and agent_manage_host | bool

- name: Run the DaemonSet where no other mode is chosen
  ansible.builtin.import_tasks: ../../../playbooks/tasks/on_control_node.yml
  vars:
    control_node_tasks: daemonset.yml
    agent_node_modes: >-
      {{ dict(ansible_play_batch | map('extract', agent_cluster.node_names) | zip(agent_hosts | map(attribute='mode'))) }}
