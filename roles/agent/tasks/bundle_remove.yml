---
- name: Remove the control node's copy
  ansible.builtin.file:
    path: "{{ agent_bundle.path }}"
    state: absent
  when: agent_bundle.path is defined
