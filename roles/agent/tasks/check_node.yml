---
- name: Check that the host has a Node
  ansible.builtin.assert:
    that: inventory_hostname in agent_cluster.node_names
    fail_msg: "{{ agent_cluster.unmatched[inventory_hostname] | default('') }}"
    quiet: true
