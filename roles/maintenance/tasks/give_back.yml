---
- name: Wait for the host to answer
  ansible.builtin.wait_for_connection:
    timeout: "{{ maintenance_return_timeout }}"
  when: maintenance_ask_host | bool and not maintenance_is_local

- name: Wait until every card is back and offered
  ansible.builtin.import_tasks: find_gpus.yml
  vars:
    maintenance_awaited: "{{ maintenance_begun.expected }}"

- name: End from the control node
  ansible.builtin.import_tasks: ../../../playbooks/tasks/on_control_node.yml
  vars:
    control_node_tasks: end.yml
