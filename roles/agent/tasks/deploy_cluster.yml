---
- name: Run the DaemonSet where no other mode is chosen
  ansible.builtin.import_tasks: ../../../playbooks/tasks/on_control_node.yml
  vars:
    control_node_tasks: place.yml
    agent_node_modes: >-
      {{ dict(ansible_play_batch | map('extract', agent_cluster.node_names) | zip(agent_hosts | map(attribute='mode'))) }}
