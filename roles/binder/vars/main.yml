---
binder_labels:
  app.kubernetes.io/name: gpu-binder
  app.kubernetes.io/part-of: gpuhold
binder_user: system:serviceaccount:{{ binder_namespace }}:gpu-binder
# The webhooks skip these, so that the cluster and the binder can always start.
binder_system_namespaces: "{{ ['kube-system', binder_namespace | string] | unique }}"
# As a list, or as "a, b" from the command line.
binder_exempt_namespace_names: >-
  {{ [binder_exempt_namespaces] | flatten | join(',') | lower | replace(',', ' ') | split }}
binder_pull_secret_names: "{{ [binder_image_pull_secrets] | flatten | join(',') | replace(',', ' ') | split }}"
binder_extra_resource_names: "{{ [binder_resource_names] | flatten | join(',') | replace(',', ' ') | split }}"
binder_usage_label_keys: "{{ [binder_usage_labels] | flatten | join(',') | replace(',', ' ') | split }}"
binder_usage_period_name: "{{ binder_usage_period | default('none', true) | trim | lower }}"
binder_catalog_subjects: >-
  {{ binder_catalog_readers | split(',') | map('trim') | select if binder_catalog_readers is string
     else binder_catalog_readers or [] }}
binder_has_webhooks: "{{ binder_mode == 'deployment' or binder_webhook_url | default('', true) | trim != '' }}"

# The label tells the next run that these CRDs are ours.
binder_crds: >-
  {{ query('ansible.builtin.file', *(query('ansible.builtin.fileglob', role_path ~ '/files/crds/*') | sort))
     | map('from_yaml')
     | map('combine', {'metadata': {'labels': {'app.kubernetes.io/part-of': 'gpuhold'}}}, recursive=true)
     | map('to_json') }}

# The manifests as YAML text, in the order of applying. Building them needs no cluster.
# The settings come before the policies that read them, and each policy before the rights that it confines.
binder_base_manifests:
  - "{{ binder_crds }}"
  - "{{ lookup('ansible.builtin.template', 'namespace.yaml.j2') }}"
  - "{{ lookup('ansible.builtin.template', 'settings.yaml.j2') }}"
  - "{{ lookup('ansible.builtin.template', 'priority-class.yaml.j2') }}"
  - "{{ lookup('ansible.builtin.template', 'fence.yaml.j2') }}"
  - "{{ lookup('ansible.builtin.template', 'rbac.yaml.j2') }}"
  - "{{ lookup('ansible.builtin.template', 'webhook-rbac.yaml.j2') }}"
  - "{{ lookup('ansible.builtin.template', 'vm-rbac.yaml.j2') }}"
  - "{{ lookup('ansible.builtin.template', 'node-policy.yaml.j2') }}"
  - "{{ binder_node_rights if binder_publish_shares | bool else [] }}"
binder_node_rights:
  - "{{ lookup('ansible.builtin.template', 'node-rbac.yaml.j2') }}"
binder_webhook_manifests:
  - "{{ lookup('ansible.builtin.template', 'webhooks.yaml.j2') }}"
binder_tenant_manifests:
  - "{{ lookup('ansible.builtin.template', 'tenant-policies.yaml.j2') }}"
  - "{{ lookup('ansible.builtin.template', 'tenant-roles.yaml.j2') }}"
binder_workload_manifests:
  - "{{ lookup('ansible.builtin.template', 'webhook-service.yaml.j2') }}"
  - "{{ lookup('ansible.builtin.template', 'deployment.yaml.j2') }}"
  - "{{ lookup('ansible.builtin.template', 'metrics-service.yaml.j2') }}"

binder_monitors:
  - crd: servicemonitors.monitoring.coreos.com
    manifest: "{{ lookup('ansible.builtin.template', 'service-monitor.yaml.j2') }}"
  - crd: prometheusrules.monitoring.coreos.com
    manifest: "{{ lookup('ansible.builtin.template', 'alerts.yaml.j2') }}"
binder_served_monitors: "{{ binder_monitors | selectattr('crd', 'in', binder_cluster.crds | default([])) }}"
binder_wants_monitors: "{{ binder_mode == 'deployment' and binder_monitoring != 'never' }}"
# Grafana has no kind that would show that it is there, so auto always makes this.
binder_dashboard:
  - "{{ lookup('ansible.builtin.template', 'dashboard.yaml.j2') }}"
binder_monitoring_manifests:
  present: >-
    {{ ((binder_monitors if binder_monitoring == 'always' else binder_served_monitors) | map(attribute='manifest')
        if binder_wants_monitors else []) + ([] if binder_monitoring == 'never' else binder_dashboard) }}
  absent: >-
    {{ ([] if binder_wants_monitors else binder_served_monitors | map(attribute='manifest'))
       + (binder_dashboard if binder_monitoring == 'never' else []) }}
