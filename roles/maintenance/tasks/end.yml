---
- name: Tell the cluster
  module_defaults:
    group/gpuhold.k8s.cluster: "{{ maintenance_connection }}"
  block:
    # Also when it is short, so that a card that is gone is not sold once the time has passed.
    - name: Report for a host that has no agent
      gpuhold.k8s.gpu_node:
        name: "{{ maintenance_node }}"
        facts: "{{ maintenance_facts }}"
      when: agent_mode | default('') == 'none' and maintenance_facts.kubelet.reachable | default(false)

    - name: End the maintenance once the Node serves all that it had
      gpuhold.k8s.gpu_maintenance:
        name: "{{ maintenance_node }}"
        state: absent
        facts: "{{ maintenance_facts }}"
        id: "{{ maintenance_id }}"
        wait_timeout: "{{ maintenance_return_timeout }}"
