---
maintenance_connection:
  kubeconfig: "{{ maintenance_kubeconfig | gpuhold.k8s.resolve_kubeconfig }}"
  context: "{{ gpu_target.contexts[inventory_hostname] }}"
maintenance_is_local: "{{ ansible_connection | default('ssh') in ['local', 'ansible.builtin.local'] }}"
maintenance_node: "{{ maintenance_cluster.node_names[inventory_hostname] }}"
maintenance_tasks_path: "{{ maintenance_tasks | default('', true) | gpuhold.k8s.local_path }}"
maintenance_facts: "{{ maintenance_found.ansible_facts.gpu | default(none) }}"
maintenance_poll_seconds: 5

# The hosts whose turn has not come, or did not end well.
maintenance_left: >-
  {{ ansible_play_hosts_all | map('extract', hostvars) | rejectattr('maintenance_finished', 'defined')
     | map(attribute='inventory_hostname') }}

# The arguments of both the preview and the real thing.
maintenance_beginning:
  name: "{{ maintenance_node }}"
  duration: "{{ maintenance_duration }}"
  facts: "{{ maintenance_facts }}"
  expected: "{{ maintenance_expected }}"
  id: "{{ maintenance_id }}"
  force: "{{ maintenance_force }}"
  delete_emptydir_data: "{{ maintenance_delete_emptydir_data }}"
  wait_timeout: "{{ maintenance_drain_timeout }}"
  kubeconfig: "{{ maintenance_connection.kubeconfig }}"
  context: "{{ maintenance_connection.context }}"
