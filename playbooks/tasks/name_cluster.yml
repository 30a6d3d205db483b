---
# Each role that reaches a cluster begins with this, and then gives its modules the context that was found here.
- name: Refuse any doubt about which cluster is meant
  gpuhold.k8s.target_cluster:
    role: "{{ role_name | split('.') | last }}"
    previous: "{{ gpu_target | default({}) }}"
  register: gpu_target
  run_once: true # noqa: run-once[task]

- name: Name the cluster
  ansible.builtin.debug:
    msg: "Cluster: {{ gpu_target.title }}"
  run_once: true # noqa: run-once[task]
