---
# ansible-playbook report.yml --limit prod --ask-vault-pass [-e fleet_month=2030-01]
- name: Report what is free and what is owed
  hosts: gpu_hosts
  gather_facts: false
  strategy: linear
  # The hosts only lend their variables. Each task runs once, on the control node.
  run_once: true # noqa: run-once[play]
  vars:
    ansible_connection: local
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
  module_defaults:
    group/gpuhold.k8s.cluster:
      kubeconfig: "{{ gpu_kubeconfig }}"
  tasks:
    - name: Check the limit
      ansible.builtin.import_tasks: tasks/one_cluster.yml

    - name: Read the classes
      gpuhold.k8s.gpu_class_info:
      register: fleet_catalog

    - name: Sum the month for each customer
      gpuhold.k8s.gpu_usage_info:
        month: "{{ fleet_month | default(omit) }}"
        by: ["label:example.com/customer", type]
      register: fleet_bill

    - name: Show both
      ansible.builtin.debug:
        msg:
          free: "{{ fleet_catalog.classes | items2dict(key_name='name', value_name='free') }}"
          usage: "{{ fleet_bill.usage }}"
          costs: "{{ fleet_bill.costs }}"
