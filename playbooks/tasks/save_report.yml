---
- name: Save the report on the control node
  ansible.builtin.copy:
    content: "{{ gpu_report_results | gpuhold.k8s.fleet_report(gpu_report_form) }}"
    # A relative path would otherwise start inside the collection.
    dest: "{{ gpu_report_path | expanduser | realpath }}"
    mode: "0640"
  run_once: true # noqa: run-once[task]
  when: gpu_report_path != ''

# Each host asks its own cluster. Without one, the cards' rows say why they have no class.
- name: Find each host's Node and classes
  gpuhold.k8s.gpu_node_info:
    name: "{{ inventory_hostname }}"
    node_name: "{{ gpu_node_name | default(omit, true) }}"
    aliases: "{{ [hostvars[inventory_hostname].ansible_host | default('')] }}"
    kubeconfig: "{{ gpu_kubeconfig | default('', true) | gpuhold.k8s.resolve_kubeconfig or omit }}"
    context: "{{ gpu_context | default(omit, true) }}"
  register: gpu_sold
  failed_when: false
  when:
    - gpu_cards_path != ''
    - gpu_found.ansible_facts.gpu.resource_names | default([], true) != [] or gpu_found.ansible_facts.gpu.count | default(0) > 0

- name: Save the row of each card on the control node
  ansible.builtin.copy:
    content: "{{ gpu_report_results | gpuhold.k8s.fleet_report('cards', gpu_report_nodes) }}"
    dest: "{{ gpu_cards_path | expanduser | realpath }}"
    mode: "0640"
  vars:
    gpu_report_nodes: "{{ dict(ansible_play_hosts | zip(ansible_play_hosts | map('extract', hostvars, 'gpu_sold'))) }}"
  run_once: true # noqa: run-once[task]
  when: gpu_cards_path != ''
