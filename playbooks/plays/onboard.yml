---
# Not in batches: two clusters in one run, or two hosts on one Node, show only among all the hosts.
- name: Match the hosts to the cluster
  hosts: "{{ gpu_hosts_pattern | default('gpu_hosts') }}"
  gather_facts: false
  strategy: linear
  tags: [onboard, agent]
  tasks:
    - name: Check before changing anything
      ansible.builtin.import_role:
        name: gpuhold.k8s.agent
        tasks_from: check_fleet

- name: Set up the hosts
  hosts: "{{ gpu_hosts_pattern | default('gpu_hosts') }}"
  gather_facts: false
  strategy: linear
  serial: "{{ hostvars.localhost.ansible_facts.gpu_run.serial | default(0) }}"
  max_fail_percentage: "{{ hostvars.localhost.ansible_facts.gpu_run.max_fail_percentage | default(100) }}"
  tags: [onboard]
  tasks:
    - name: Check each host
      ansible.builtin.import_role:
        name: gpuhold.k8s.agent
        tasks_from: check_host
      tags: [agent]

    - name: Bind the chosen GPUs to vfio-pci
      ansible.builtin.include_role:
        name: gpuhold.k8s.passthrough
        apply:
          tags: [passthrough]
      when: passthrough_gpus | default([], true) | length > 0
      tags: [passthrough]

    - name: Give each host its agent, or report for it
      ansible.builtin.import_role:
        name: gpuhold.k8s.agent
        tasks_from: deploy_host
      vars:
        agent_report_now: true
      tags: [agent]

    - name: Check that enough of the batch is left
      gpuhold.k8s.check_batch:
      run_once: true # noqa: run-once[task]
      tags: [always]

# After the batches, since the DaemonSet reaches every Node that is not labelled for another mode. No host is contacted.
- name: Set up the agent in the cluster
  hosts: "{{ gpu_hosts_pattern | default('gpu_hosts' if groups.gpu_hosts | default([]) else 'localhost') }}"
  gather_facts: false
  strategy: linear
  tags: [onboard, agent]
  tasks:
    - name: Set up the cluster's part
      ansible.builtin.include_role:
        name: gpuhold.k8s.agent
        tasks_from: "{{ 'deploy_cluster' if gpu_hosts_pattern is defined or groups.gpu_hosts | default([]) else 'without_hosts' }}"
