---
- name: Render on the control node
  run_once: true # noqa: run-once[task]
  delegate_to: localhost
  vars:
    ansible_connection: local
    ansible_become: false
    ansible_pipelining: true
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
    binder_folder: "{{ gpu_render_dir | default('gpuhold-manifests', true) | gpuhold.k8s.local_path }}"
    # Pruning a CRD would destroy every claim or usage record.
    binder_never_prune:
      argocd.argoproj.io/sync-options: Prune=false,Delete=false
      kustomize.toolkit.fluxcd.io/prune: disabled
  block:
    - name: Check the variables
      ansible.builtin.import_tasks: check_variables.yml

    - name: Read the manifests
      ansible.builtin.set_fact:
        binder_objects: >-
          {{ (binder_base_manifests + (binder_webhook_manifests if binder_has_webhooks else []) + binder_tenant_manifests
              + (binder_workload_manifests if binder_mode == 'deployment' else []) + binder_monitoring_manifests.present)
             | flatten | map('from_yaml_all') | flatten }}

    - name: Make the folder
      ansible.builtin.file:
        path: "{{ binder_folder }}"
        state: directory
        mode: u+rwx

    - name: Write the manifests
      ansible.builtin.template:
        src: rendered.yaml.j2
        dest: "{{ binder_folder }}/{{ item.key }}"
        mode: "0644"
      loop: "{{ binder_files | dict2items }}"
      loop_control:
        label: "{{ binder_folder }}/{{ item.key }}"
      vars:
        binder_files:
          1-crds.yaml: "{{ binder_objects | selectattr('kind', 'eq', 'CustomResourceDefinition') }}"
          2-binder.yaml: "{{ binder_objects | rejectattr('kind', 'eq', 'CustomResourceDefinition') }}"
          3-agent.yaml: "{{ agent_rendered | default([]) | map('from_yaml_all') | flatten }}"
