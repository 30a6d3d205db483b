---
# kubelet names a Node after its host by default, whatever the inventory calls it.
- name: Read the host's own name
  ansible.builtin.command: uname -n
  register: agent_uname
  changed_when: false
  check_mode: false
  when:
    - agent_manage_host | bool
    - not gpu_node_name | default('')
    # Over a local connection this is the control node's name, which fits only localhost.
    - not agent_is_local or inventory_hostname in ['localhost', '127.0.0.1', '::1']

- name: Collect the host's names
  ansible.builtin.set_fact:
    agent_host:
      mode: "{{ agent_mode }}"
      identity:
        name: "{{ inventory_hostname }}"
        node_name: "{{ gpu_node_name | default('', true) }}"
        aliases: "{{ [ansible_host | default(''), agent_uname.stdout | default('')] }}"

- name: Ask the cluster for its Nodes
  ansible.builtin.import_tasks: ../../../playbooks/tasks/on_control_node.yml
  vars:
    control_node_tasks: match_nodes.yml
