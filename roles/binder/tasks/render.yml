---
- name: Render on the control node
  ansible.builtin.import_tasks: ../../../playbooks/tasks/on_control_node.yml
  vars:
    control_node_tasks: write_manifests.yml
    binder_folder: "{{ gpu_render_dir | default('gpuhold-manifests', true) | gpuhold.k8s.local_path }}"
    # Pruning a CRD would destroy every claim or usage record.
    binder_never_prune:
      argocd.argoproj.io/sync-options: Prune=false,Delete=false
      kustomize.toolkit.fluxcd.io/prune: disabled
  run_once: true # noqa: run-once[task]
