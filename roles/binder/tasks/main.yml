---
- name: Install from the control node
  run_once: true # noqa: run-once[task]
  delegate_to: localhost
  vars:
    ansible_connection: local
    ansible_become: false
    ansible_pipelining: true
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
  module_defaults:
    group/gpuhold.k8s.cluster:
      kubeconfig: "{{ binder_kubeconfig | gpuhold.k8s.resolve_kubeconfig }}"
      context: "{{ binder_context or omit }}"
  block:
    - name: Check before changing anything
      ansible.builtin.import_tasks: preflight.yml

    - name: Apply the manifests
      ansible.builtin.import_tasks: apply.yml
