---
# The API server reloads its policies once a second. Sooner, the next task would pass without meeting the fence.
- name: Let the leader's fence take effect
  ansible.builtin.wait_for:
    timeout: 2

# A policy can take 30 s to find a new parameter kind, and until then refuses all that it matches: here, every pod.
# The leader's fence has the same parameter and matches this dry run.
- name: Try a write that the fence checks
  gpuhold.k8s.k8s_apply:
    definition: "{{ lookup('ansible.builtin.template', 'settings.yaml.j2') }}"
  check_mode: true
  changed_when: false
  register: binder_settings_probe
  until: binder_settings_probe is succeeded
  retries: 30
  delay: 2
