---
# Every play names its strategy, because run_once and batches work only under "linear".
# Every playbook begins with this. It needs some host to fail on, even when the pattern matches none. None is contacted.
- name: Check the inventory
  hosts: "{{ gpu_checked_hosts if query('ansible.builtin.inventory_hostnames', gpu_checked_hosts) else 'all,localhost' }}"
  gather_facts: false
  strategy: linear
  vars:
    gpu_checked_hosts: "{{ gpu_hosts_pattern | default('gpu_hosts' if 'gpu_hosts' in groups else 'all', true) }}"
  tasks:
    - name: Refuse an inventory that was not read, and a pattern that matches nothing
      gpuhold.k8s.check_inventory:
        roles: "{{ gpu_roles | default([]) }}"
        default_serial: "{{ gpu_default_serial | default(omit) }}"
      # A play's keywords see no inventory variables. The later plays find the batches in localhost's facts.
      delegate_to: localhost
      delegate_facts: true
      run_once: true # noqa: run-once[task]
      tags: [always]
