---
- name: Name the cluster
  ansible.builtin.import_tasks: ../../../playbooks/tasks/name_cluster.yml

- name: Publish from the control node
  ansible.builtin.import_tasks: ../../../playbooks/tasks/on_control_node.yml
  vars:
    control_node_tasks: publish.yml
  run_once: true # noqa: run-once[task]
  module_defaults:
    group/gpuhold.k8s.cluster:
      kubeconfig: "{{ catalog_kubeconfig | gpuhold.k8s.resolve_kubeconfig }}"
      context: "{{ gpu_target.context }}"
