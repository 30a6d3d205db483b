---
- name: Take the digest of the agent's code and wheels
  ansible.builtin.command:
    argv: "{{ agent_bundle_command }}"
    expand_argument_vars: false
  register: agent_digest
  changed_when: false
  check_mode: false
