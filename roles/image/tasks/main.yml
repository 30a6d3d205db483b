---
- name: Build and deliver the image
  block:
    - name: Build on the control node
      ansible.builtin.import_tasks: build.yml
      run_once: true # noqa: run-once[task]
      delegate_to: localhost
      vars: &image_on_control_node
        ansible_connection: local
        ansible_become: false
        ansible_pipelining: true
        ansible_python_interpreter: "{{ ansible_playbook_python }}"

    - name: Import on each host
      ansible.builtin.import_tasks: import.yml
      become: "{{ gpu_become | default(ansible_connection | default('ssh') not in ['local', 'ansible.builtin.local']) }}"
      when: image_delivery == 'import' and not ansible_check_mode

  always:
    - name: Remove the build folder
      ansible.builtin.file:
        path: "{{ image_folder.path }}"
        state: absent
      changed_when: false
      run_once: true # noqa: run-once[task]
      delegate_to: localhost
      vars: *image_on_control_node
      when: image_folder.path is defined
