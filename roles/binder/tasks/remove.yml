---
# Whoever limits a run to one host does not mean to stop the whole cluster's binder.
- name: Refuse a run that is limited to some hosts
  ansible.builtin.fail:
    msg: >-
      uninstall removes gpuhold from the whole cluster, so it takes no --limit.
      To remove single hosts, run gpuhold.k8s.offboard.
  when: ansible_limit is defined

- name: Remove gpuhold's objects
  gpuhold.k8s.gpu_uninstall:
    kubeconfig: "{{ binder_kubeconfig | gpuhold.k8s.resolve_kubeconfig }}"
    context: "{{ gpu_target.context }}"
    purge: "{{ gpu_purge | default(false) }}"
    wait_timeout: "{{ binder_wait_timeout }}"
  register: binder_removal

- name: Say what became of the claims and usage records
  ansible.builtin.debug:
    msg: "{{ lookup('ansible.builtin.template', 'removal-summary.txt.j2').splitlines() }}"
