---
- name: Refuse a namespace name that Kubernetes would not take
  ansible.builtin.fail:
    msg: binder_namespace must be at most 63 lower-case letters, digits and inner dashes, such as gpuhold-system.
  when: binder_namespace | string is not match('[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?\Z')

- name: Refuse a Deployment without an image
  ansible.builtin.fail:
    msg: >-
      binder_image is not set, and no image is published. Name one in your inventory and run
      "ansible-playbook -i INVENTORY gpuhold.k8s.image" to build it, then run this again.
      A name like registry.example.com/gpuhold:1 is pushed there; localhost/gpuhold:1 is imported into the hosts' containerd,
      which needs every Node of the cluster in the group gpu_hosts.
      Or set binder_mode=external and run gpu-binder yourself.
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

- name: Refuse a duration that the binder would not take
  ansible.builtin.fail:
    msg: "{{ item }} must be a duration like 30s, 5m or 9600h, not '{{ lookup('ansible.builtin.vars', item) }}'."
  loop: [binder_lost_capacity_grace, binder_usage_retention]
  when: lookup('ansible.builtin.vars', item) | string | replace(' ', '') is not match('(0|(\d+(\.\d+)?(ms|[smhdw]))+)\Z')

- name: Refuse a retention that could be meant as months
  ansible.builtin.fail:
    msg: binder_usage_retention could mean months, but would delete usage records in minutes. Write it like 180d, or 0 for ever.
  when: binder_usage_retention | string | replace(' ', '') is match('[\d.]+m\Z')

- name: Refuse a resource name that no device plugin could offer
  vars:
    binder_bad_names: "{{ binder_extra_resource_names | reject('match', '[a-z0-9.-]+/[A-Za-z0-9_.-]+$') }}"
  ansible.builtin.fail:
    msg: binder_resource_names must list names like nvidia.com/gpu, not {{ binder_bad_names }}.
  when: binder_bad_names | length > 0
