---
- name: Apply the CRDs, the namespace, the leader's fence and RBAC
  gpuhold.k8s.k8s_apply:
    definition: "{{ binder_base_manifests }}"
    force_conflicts: true
    on_refusal: stop
    wait: true

# A replica is not ready until it has found this configuration and put its CA into it.
- name: Register the webhooks, or without an address for them remove them
  gpuhold.k8s.k8s_apply:
    definition: "{{ binder_webhook_manifests }}"
    state: "{{ 'present' if binder_has_webhooks else 'absent' }}"
    force_conflicts: true

# The API server reloads its policies once a second. Sooner, the next task would pass without meeting the fence.
- name: Let the leader's fence take effect
  ansible.builtin.wait_for:
    timeout: 2
  when: binder_raw_resource_names == 'forbidden'

# A policy can take 30 s to find a new parameter kind, and until then refuses all that it matches: here, every pod.
# The leader's fence has the same parameter and matches this dry run.
- name: Wait until policies can read the settings
  gpuhold.k8s.k8s_apply:
    definition: "{{ lookup('ansible.builtin.template', 'settings.yaml.j2') }}"
  check_mode: true
  changed_when: false
  register: binder_settings_probe
  until: binder_settings_probe is succeeded
  retries: 30
  delay: 2
  when: binder_raw_resource_names == 'forbidden'

- name: Apply the tenants' policies and roles
  gpuhold.k8s.k8s_apply:
    definition: "{{ binder_tenant_manifests }}"
    force_conflicts: true
    on_refusal: stop

# In external mode a Deployment left from before would be a second binder.
- name: Run the binder's Deployment, or in external mode remove it
  gpuhold.k8s.k8s_apply:
    definition: "{{ binder_workload_manifests }}"
    state: "{{ 'present' if binder_mode == 'deployment' else 'absent' }}"
    force_conflicts: true
    on_refusal: stop
    wait: "{{ binder_wait }}"
    wait_timeout: "{{ binder_wait_timeout }}"

- name: Keep the ServiceMonitor and the alerts as binder_monitoring says
  gpuhold.k8s.k8s_apply:
    definition: "{{ item.value }}"
    state: "{{ item.key }}"
    force_conflicts: true
  loop: "{{ binder_monitoring_manifests | dict2items | selectattr('value') }}"
  loop_control:
    label: "{{ item.key }}"
