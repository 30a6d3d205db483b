---
- name: Bring the cluster in line with the manifests
  # A first install's diff is thousands of added lines, which would bury the catalog's.
  diff: "{{ ansible_diff_mode and binder_cluster.installed }}"
  block:
    # A replica is not ready until it has found the webhooks' configuration and put its CA into it.
    - name: Apply the CRDs, the leader's fence, RBAC and the webhooks
      gpuhold.k8s.k8s_apply:
        definition: "{{ binder_base_manifests + (binder_webhook_manifests if binder_has_webhooks else []) }}"
        force_conflicts: true
        on_refusal: stop
        wait: true

    - name: Wait until policies can read the settings
      ansible.builtin.include_tasks: "{{ role_path }}/tasks/await_policies.yml"
      when: binder_raw_resource_names != 'allowed'

    - name: Apply the tenants' policies and roles, and the binder's workload
      gpuhold.k8s.k8s_apply:
        definition: >-
          {{ binder_tenant_manifests + (binder_workload_manifests if binder_mode == 'deployment' else [])
             + binder_monitoring_manifests.present }}
        force_conflicts: true
        on_refusal: stop
        wait: "{{ binder_wait }}"
        wait_timeout: "{{ binder_wait_timeout }}"

    - name: Remove the shares, once the binder has stopped writing them
      gpuhold.k8s.gpu_share_removal:
        wait_timeout: "{{ binder_wait_timeout }}"
      when: not binder_publish_shares | bool

    # In external mode a Deployment left from before would be a second binder. The last in the list goes first.
    - name: Remove what the variables no longer ask for
      gpuhold.k8s.k8s_apply:
        definition: >-
          {{ binder_monitoring_manifests.absent + ([] if binder_mode == 'deployment' else binder_workload_manifests)
             + ([] if binder_has_webhooks else binder_webhook_manifests)
             + ([] if binder_publish_shares | bool else binder_node_rights) }}
        state: absent
        wait: "{{ binder_wait }}"
        wait_timeout: "{{ binder_wait_timeout }}"
