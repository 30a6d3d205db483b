---
- name: Make a file for the bundle
  ansible.builtin.tempfile:
    prefix: gpuhold-agent-
  register: agent_bundle

- name: Pack the bundle
  ansible.builtin.command:
    argv: "{{ agent_bundle_command + ['--output', agent_bundle.path] }}"
    expand_argument_vars: false
  changed_when: true
