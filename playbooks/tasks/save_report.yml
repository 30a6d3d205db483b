---
- name: Save the report on the control node
  ansible.builtin.copy:
    content: "{{ gpu_report_results | gpuhold.k8s.fleet_report(gpu_report_form) }}"
    # A relative path would otherwise start inside the collection.
    dest: "{{ gpu_report_path | expanduser | realpath }}"
    mode: "0640"
  run_once: true # noqa: run-once[task]
  when: gpu_report_path != ''
