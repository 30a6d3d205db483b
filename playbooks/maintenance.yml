---
- name: Check the inventory
  ansible.builtin.import_playbook: plays/check_inventory.yml
  vars:
    gpu_default_serial: 1

# A host that is down already counts as one too many.
- name: Match the chosen hosts to the cluster
  hosts: "{{ gpu_hosts_pattern | default('gpu_hosts') }}"
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  tags: [maintenance]
  tasks:
    - name: Check before changing anything
      ansible.builtin.import_role:
        name: gpuhold.k8s.maintenance
        tasks_from: check_fleet

# Without max_fail_percentage, which would abandon the other hosts of a batch halfway through their work.
- name: Maintain the hosts in batches
  hosts: "{{ gpu_hosts_pattern | default('gpu_hosts') }}"
  gather_facts: false
  strategy: linear
  serial: "{{ hostvars.localhost.ansible_facts.gpu_run.serial | default(1) }}"
  tags: [maintenance]
  tasks:
    - name: Take them out, and give them back
      ansible.builtin.import_role:
        name: gpuhold.k8s.maintenance
        tasks_from: maintain_host

    - name: Check that the whole batch is back
      ansible.builtin.assert:
        that: gpu_not_back == []
        fail_msg: "{{ gpu_not_back | join(', ') }} failed or stopped answering, so the later batches were left as they are."
        quiet: true
      vars:
        gpu_not_back: "{{ ansible_play_hosts_all | reject('in', ansible_play_hosts) }}"
      run_once: true # noqa: run-once[task]

- name: Sum up
  ansible.builtin.import_playbook: plays/sum_up.yml
  vars:
    gpu_playbook: maintenance
