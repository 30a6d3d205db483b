---
# Runs the file named by control_node_tasks, from the caller's tasks folder, on the control node.
#
# delegate_to alone is not enough: localhost inherits the variables of the group "all", which outrank the keywords
# connection and become. Block variables outrank the inventory, and reach no task on a host.
# The import is static, so the caller's keywords, such as run_once, when and tags, apply to each task.
- name: Run on the control node
  delegate_to: localhost
  vars:
    ansible_connection: local
    ansible_become: false
    ansible_pipelining: true
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
  block:
    # An absolute path, so that a file of the same name beside a user's playbook is never taken.
    - name: Import the caller's tasks
      ansible.builtin.import_tasks: "{{ role_path | default(playbook_dir) }}/tasks/{{ control_node_tasks }}"
