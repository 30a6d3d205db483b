---
- name: Check the variables
  ansible.builtin.import_tasks: check_variables.yml

- name: Read the cluster's version and CRDs
  gpuhold.k8s.gpu_cluster_info:
  register: binder_cluster

- name: Check that the cluster is fit
  ansible.builtin.assert:
    that: binder_blockers | length == 0
    fail_msg: "{{ binder_blockers | join(' ') }}"
    quiet: true
  vars:
    binder_elsewhere: "{{ binder_cluster.binder_namespaces | reject('eq', binder_namespace | string) | join(', ') }}"
    binder_move: >-
      The binder is installed in the namespace {{ binder_elsewhere }}, and binder_namespace is {{ binder_namespace }}.
      Two binders could promise one GPU twice. Set binder_namespace back, or move it: run gpuhold.k8s.uninstall,
      which keeps every hold, and then gpuhold.k8s.site.
    binder_blockers: "{{ binder_cluster.blockers + ([binder_move] if binder_elsewhere else []) }}"
