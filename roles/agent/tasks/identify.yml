---
# kubelet names a Node after its host by default, whatever the inventory calls it.
- name: Read the host's own name, and look for an agent under systemd
  ansible.builtin.command:
    argv: [sh, -c, 'uname -n && if [ -e "$1" ] || [ -e "$2" ]; then echo unit; fi', sh, "{{ agent_unit_file }}", "{{ agent_folder }}"]
    expand_argument_vars: false
  register: agent_glance
  changed_when: false
  check_mode: false
  when: agent_manage_host | bool

- name: Collect the host's names and settings
  ansible.builtin.set_fact:
    agent_host:
      mode: "{{ agent_mode }}"
      settings: "{{ agent_host_settings }}"
      has_unit: "{{ agent_answers[1:] == ['unit'] }}"
      identity:
        name: "{{ inventory_hostname }}"
        node_name: "{{ gpu_node_name | default('', true) }}"
        aliases: "{{ [ansible_host | default(''), agent_answers | first | default('') if agent_has_own_name else ''] }}"
  vars:
    agent_answers: "{{ agent_glance.stdout_lines | default([]) }}"
    # Over a local connection the name is the control node's, which fits only localhost.
    agent_has_own_name: "{{ not agent_is_local or inventory_hostname in ['localhost', '127.0.0.1', '::1'] }}"

- name: Ask the cluster for its Nodes
  ansible.builtin.import_tasks: ../../../playbooks/tasks/on_control_node.yml
  vars:
    control_node_tasks: match_nodes.yml
