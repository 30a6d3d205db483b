---
- name: Check the inventory
  ansible.builtin.import_playbook: plays/check_inventory.yml
  vars:
    gpu_roles: [agent]

- name: Match the chosen hosts to the cluster
  hosts: "{{ gpu_hosts_pattern | default('gpu_hosts') }}"
  gather_facts: false
  strategy: linear
  tags: [offboard]
  tasks:
    - name: Check that hosts were chosen
      ansible.builtin.assert:
        that: ansible_limit is defined
        fail_msg: Name the hosts to take out with --limit, as in --limit gpu-7. For every host, use --limit all.
        quiet: true
      run_once: true # noqa: run-once[task]

    - name: Find their Nodes
      ansible.builtin.import_role:
        name: gpuhold.k8s.agent
        tasks_from: offboard_fleet

- name: Remove the agent and the GPUNode of the chosen hosts
  hosts: "{{ gpu_hosts_pattern | default('gpu_hosts') }}"
  gather_facts: false
  strategy: linear
  serial: "{{ hostvars.localhost.ansible_facts.gpu_run.serial | default(0) }}"
  max_fail_percentage: "{{ hostvars.localhost.ansible_facts.gpu_run.max_fail_percentage | default(100) }}"
  tags: [offboard]
  tasks:
    - name: Take them out
      ansible.builtin.import_role:
        name: gpuhold.k8s.agent
        tasks_from: offboard_host

    - name: Check that enough of the batch is left
      gpuhold.k8s.check_batch:
      run_once: true # noqa: run-once[task]
      tags: [always]

- name: Sum up
  ansible.builtin.import_playbook: plays/sum_up.yml
  vars:
    gpu_playbook: offboard
