---
- name: Check the inventory
  ansible.builtin.import_playbook: plays/check_inventory.yml

- name: Remove the agent and the GPUNode of the chosen hosts
  hosts: "{{ gpu_hosts_pattern | default('gpu_hosts') }}"
  gather_facts: false
  tasks:
    - name: Refuse to take out the whole fleet unasked
      ansible.builtin.fail:
        msg: Name the hosts to take out with --limit, as in --limit gpu-7. For every host, use --limit all.
      run_once: true # noqa: run-once[task]
      when: ansible_limit is undefined

    - name: Take them out
      ansible.builtin.import_role:
        name: gpuhold.k8s.agent
        tasks_from: offboard

    - name: Sum up
      ansible.builtin.import_tasks: tasks/sum_up.yml
