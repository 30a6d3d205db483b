---
- name: Read the cluster's version and CRDs
  gpuhold.k8s.gpu_cluster_info:
  register: binder_cluster

- name: Refuse an unfit cluster
  ansible.builtin.fail:
    msg: "{{ binder_cluster.blockers | join(' ') }}"
  when: binder_cluster.blockers | length > 0

- name: Refuse a namespace name that Kubernetes would not take
  ansible.builtin.fail:
    msg: binder_namespace must be at most 63 lower-case letters, digits and inner dashes, such as gpuhold-system.
  when: binder_namespace | string is not match('[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?\Z')

- name: Refuse a Deployment without an image
  ansible.builtin.fail:
    msg: >-
      binder_image is not set. Set it to an image that has gpu-binder installed,
      or set binder_mode=external and run gpu-binder yourself.
  when: binder_mode == 'deployment' and not binder_image | default('', true) | trim

- name: Refuse a webhook address that the API server would not call
  ansible.builtin.fail:
    msg: binder_webhook_url must look like https://binder.example.com:9443, with no user, query or fragment.
  when: binder_webhook_url | default('', true) | trim is not match('(https://[^\s/@?#]+(/[^\s?#]*)?)?\Z')

- name: Refuse an exempt namespace that cannot exist
  vars:
    binder_bad_names: "{{ binder_exempt_namespace_names | reject('match', '[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$') }}"
  ansible.builtin.fail:
    msg: binder_exempt_namespaces must list whole namespace names, such as gpu-operator, not {{ binder_bad_names }}.
  when: binder_bad_names | length > 0
