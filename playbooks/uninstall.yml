---
- name: Check the inventory
  ansible.builtin.import_playbook: plays/check_inventory.yml

- name: Remove gpuhold from the cluster
  hosts: "{{ gpu_hosts_pattern | default('gpu_hosts' if 'gpu_hosts' in groups else 'localhost') }},localhost"
  gather_facts: false
  strategy: linear
  tags: [uninstall]
  run_once: true # noqa: run-once[play]
  tasks:
    - name: Remove the webhooks, policies and workloads
      ansible.builtin.import_role:
        name: gpuhold.k8s.binder
        tasks_from: uninstall

- name: Remove the agents that run under systemd
  hosts: "{{ gpu_hosts_pattern | default('gpu_hosts' if 'gpu_hosts' in groups else 'localhost') }}"
  gather_facts: false
  strategy: linear
  tags: [uninstall]
  tasks:
    - name: Remove the unit and its venv
      ansible.builtin.include_role:
        name: gpuhold.k8s.agent
        tasks_from: systemd_absent
      when: agent_mode | default('') == 'systemd' and agent_manage_host | default(true) | bool

    - name: Sum up
      ansible.builtin.debug:
        msg: "{{ 'Only checked' if ansible_check_mode else 'Ran on' }} the cluster of {{ gpu_target.title }}"
      run_once: true # noqa: run-once[task]
      when: gpu_target.server is defined
