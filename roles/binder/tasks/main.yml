---
- name: Name the cluster
  ansible.builtin.import_tasks: ../../../playbooks/tasks/name_cluster.yml

- name: Install from the control node
  run_once: true # noqa: run-once[task]
  module_defaults:
    group/gpuhold.k8s.cluster:
      kubeconfig: "{{ binder_kubeconfig | gpuhold.k8s.resolve_kubeconfig }}"
      context: "{{ gpu_target.context }}"
  block:
    - name: Check before changing anything
      ansible.builtin.import_tasks: ../../../playbooks/tasks/on_control_node.yml
      vars:
        control_node_tasks: preflight.yml

    - name: Apply the manifests
      ansible.builtin.import_tasks: ../../../playbooks/tasks/on_control_node.yml
      vars:
        control_node_tasks: apply.yml
