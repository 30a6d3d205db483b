---
- name: Make the reports' folders before the hosts are asked
  ansible.builtin.file: # noqa: risky-file-permissions (a folder that exists must keep its mode)
    path: "{{ item | expanduser | realpath | dirname }}"
    state: directory
  loop: "{{ [gpu_report_path, gpu_cards_path] | select }}"
  run_once: true # noqa: run-once[task]
