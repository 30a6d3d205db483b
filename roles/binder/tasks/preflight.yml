---
- name: Check the variables
  ansible.builtin.import_tasks: check_variables.yml

- name: Read the cluster's version and CRDs
  gpuhold.k8s.gpu_cluster_info:
  register: binder_cluster

- name: Refuse an unfit cluster
  ansible.builtin.fail:
    msg: "{{ binder_cluster.blockers | join(' ') }}"
  when: binder_cluster.blockers | length > 0
