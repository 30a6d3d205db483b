---
- name: Sum up
  ansible.builtin.debug:
    msg: "{{ 'Only checked' if ansible_check_mode else 'Ran on' }} the cluster of {{ gpu_target.title }}"
  run_once: true # noqa: run-once[task]
  when: gpu_target.server is defined
