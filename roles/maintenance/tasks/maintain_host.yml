---
- name: Note what the host has
  ansible.builtin.import_tasks: find_gpus.yml
  vars:
    maintenance_awaited: {cards: 0, units: {}}

- name: Preview from the control node
  ansible.builtin.import_tasks: ../../../playbooks/tasks/on_control_node.yml
  vars:
    control_node_tasks: preview.yml

- name: Take the host out, and give it back
  when: not maintenance_preview.done
  block:
    - name: Begin from the control node
      ansible.builtin.import_tasks: ../../../playbooks/tasks/on_control_node.yml
      vars:
        control_node_tasks: begin.yml

    - name: Run your tasks
      ansible.builtin.include_tasks: "{{ maintenance_tasks_path }}"

    - name: Give the host back
      ansible.builtin.import_tasks: give_back.yml
      when: not ansible_check_mode

    - name: Note that the host is finished
      ansible.builtin.set_fact:
        maintenance_finished: true
  rescue:
    - name: Stop at this host
      ansible.builtin.fail:
        msg: >-
          {{ ansible_failed_result.msg | default('A task has failed.', true) }}
          {% if maintenance_begun.until is defined and not ansible_check_mode %}
          {{ maintenance_node }} stays cordoned, and its holds are safe until {{ maintenance_begun.until }}.
          To give it back as it is, run 'kubectl gpu maintenance {{ maintenance_node }} --end'.
          {% endif %}
          To carry on, cure that and run this again{{ '' if maintenance_id else ' with --limit ' ~ maintenance_left | join(',') }}.
