---
- name: Check the inventory
  ansible.builtin.import_playbook: plays/check_inventory.yml
  vars:
    gpu_roles: [binder, agent, catalog]

# The GPU hosts are named so that their group's variables apply; neither they nor a cluster is contacted.
- name: Write gpuhold's manifests to a folder
  hosts: "{{ gpu_hosts_pattern | default('gpu_hosts' if 'gpu_hosts' in groups else 'localhost') }},localhost"
  gather_facts: false
  strategy: linear
  tags: [render]
  tasks:
    - name: Collect the agent's manifests
      ansible.builtin.import_role:
        name: gpuhold.k8s.agent
        tasks_from: render

    - name: Collect the listed classes and budgets
      ansible.builtin.import_role:
        name: gpuhold.k8s.catalog
        tasks_from: render
      run_once: true # noqa: run-once[task]

    - name: Write them and the binder's
      ansible.builtin.import_role:
        name: gpuhold.k8s.binder
        tasks_from: render
      run_once: true # noqa: run-once[task]
