---
- name: Check the inventory
  ansible.builtin.import_playbook: plays/check_inventory.yml

# The role runs on the control node. The GPU hosts are named so that their group's variables apply and --limit
# does not skip the play; none is contacted.
- name: Install gpuhold in the cluster
  hosts: "{{ gpu_hosts_pattern | default('gpu_hosts' if 'gpu_hosts' in groups else 'localhost') }},localhost"
  gather_facts: false
  run_once: true # noqa: run-once[play]
  roles:
    - gpuhold.k8s.binder
  post_tasks:
    - name: Sum up
      ansible.builtin.import_tasks: tasks/sum_up.yml
