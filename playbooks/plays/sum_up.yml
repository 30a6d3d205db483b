---
- name: Sum up
  hosts: "{{ gpu_hosts_pattern | default('gpu_hosts' if 'gpu_hosts' in groups else 'localhost') }},localhost"
  gather_facts: false
  strategy: linear
  vars_files: [../vars/pending_reports.yml]
  tasks:
    - name: Say how the cluster stands
      gpuhold.k8s.sum_up:
        playbook: "{{ gpu_playbook }}"
        kubeconfig: >-
          {{ lookup('ansible.builtin.vars', gpu_target.role | default('gpu') ~ '_kubeconfig',
                    default=gpu_kubeconfig | default('')) | gpuhold.k8s.resolve_kubeconfig }}
        pending_reports: "{{ catalog_pending_reports }}"
      run_once: true # noqa: run-once[task]
      tags: [always]
