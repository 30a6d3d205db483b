---
binder_labels:
  app.kubernetes.io/name: gpu-binder
  app.kubernetes.io/part-of: gpuhold

# The manifests as YAML text, in the order of applying. Building them needs no cluster.
binder_base_manifests:
  - "{{ query('ansible.builtin.file', *(query('ansible.builtin.fileglob', role_path ~ '/files/crds/*') | sort)) }}"
  - "{{ lookup('ansible.builtin.template', 'namespace.yaml.j2') }}"
  - "{{ lookup('ansible.builtin.template', 'rbac.yaml.j2') }}"
binder_workload_manifests:
  - "{{ lookup('ansible.builtin.template', 'deployment.yaml.j2') }}"
