---
- name: Remove the build folder
  ansible.builtin.file:
    path: "{{ image_folder.path }}"
    state: absent
  changed_when: false
  run_once: true # noqa: run-once[task]
  when: image_folder.path is defined
