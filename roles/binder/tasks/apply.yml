---
- name: Apply the CRDs, namespace and RBAC
  gpuhold.k8s.k8s_apply:
    definition: "{{ binder_base_manifests }}"
    force_conflicts: true
    wait: true

# In external mode a Deployment left from before would be a second binder.
- name: Run the binder's Deployment, or in external mode remove it
  gpuhold.k8s.k8s_apply:
    definition: "{{ binder_workload_manifests }}"
    state: "{{ 'present' if binder_mode == 'deployment' else 'absent' }}"
    force_conflicts: true
    wait: "{{ binder_wait }}"
    wait_timeout: "{{ binder_wait_timeout }}"
