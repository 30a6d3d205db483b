---
- name: Build and deliver the image
  block:
    - name: Build on the control node
      ansible.builtin.import_tasks: ../../../playbooks/tasks/on_control_node.yml
      vars:
        control_node_tasks: build.yml
      run_once: true # noqa: run-once[task]

    - name: Import on each host
      ansible.builtin.import_tasks: import.yml
      become: "{{ gpu_become | default(ansible_connection | default('ssh') not in ['local', 'ansible.builtin.local']) }}"
      when: image_delivery == 'import' and not ansible_check_mode

  always:
    - name: Clean up on the control node
      ansible.builtin.import_tasks: ../../../playbooks/tasks/on_control_node.yml
      vars:
        control_node_tasks: clean_up.yml
