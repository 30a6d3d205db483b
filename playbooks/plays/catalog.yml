---
# The role runs on the control node. The GPU hosts are named so that their group's variables apply and --limit
# does not skip the play; none is contacted.
- name: Publish the catalog
  hosts: "{{ gpu_hosts_pattern | default('gpu_hosts' if 'gpu_hosts' in groups else 'localhost') }},localhost"
  gather_facts: false
  strategy: linear
  run_once: true # noqa: run-once[play]
  tags: [catalog]
  vars_files: [../vars/pending_reports.yml]
  roles:
    - gpuhold.k8s.catalog
