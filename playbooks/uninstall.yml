---
- name: Check the inventory
  ansible.builtin.import_playbook: plays/check_inventory.yml

- name: Remove gpuhold from the cluster
  hosts: "{{ gpu_hosts_pattern | default('gpu_hosts' if 'gpu_hosts' in groups else 'localhost') }},localhost"
  gather_facts: false
  run_once: true # noqa: run-once[play]
  tasks:
    - name: Remove the webhooks, policies and workloads
      ansible.builtin.import_role:
        name: gpuhold.k8s.binder
        tasks_from: uninstall

- name: Remove the agents that run under systemd
  hosts: "{{ gpu_hosts_pattern | default('gpu_hosts' if 'gpu_hosts' in groups else 'localhost') }}"
  gather_facts: false
  tasks:
    - name: Remove the unit and its venv
      ansible.builtin.import_role:
        name: gpuhold.k8s.agent
        tasks_from: systemd_absent
      when: agent_mode == 'systemd' and agent_manage_host | bool

    - name: Sum up
      ansible.builtin.import_tasks: tasks/sum_up.yml
