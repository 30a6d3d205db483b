---
binder_labels:
  app.kubernetes.io/name: gpu-binder
  app.kubernetes.io/part-of: gpuhold

# The label tells the next run that these CRDs are ours.
binder_crds: >-
  {{ query('ansible.builtin.file', *(query('ansible.builtin.fileglob', role_path ~ '/files/crds/*') | sort))
     | map('from_yaml')
     | map('combine', {'metadata': {'labels': {'app.kubernetes.io/part-of': 'gpuhold'}}}, recursive=true)
     | map('to_json') }}

# The manifests as YAML text, in the order of applying. Building them needs no cluster.
binder_base_manifests:
  - "{{ binder_crds }}"
  - "{{ lookup('ansible.builtin.template', 'namespace.yaml.j2') }}"
  - "{{ lookup('ansible.builtin.template', 'rbac.yaml.j2') }}"
  - "{{ lookup('ansible.builtin.template', 'settings.yaml.j2') }}"
  - "{{ lookup('ansible.builtin.template', 'fence.yaml.j2') }}"
binder_workload_manifests:
  - "{{ lookup('ansible.builtin.template', 'deployment.yaml.j2') }}"
