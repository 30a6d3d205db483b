---
- name: Refuse while claims are held there
  gpuhold.k8s.gpu_node:
    name: "{{ agent_node_name }}"
    state: absent
  check_mode: true
  changed_when: false
  diff: false
  when: not agent_force | bool
