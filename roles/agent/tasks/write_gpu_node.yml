---
- name: Write the GPUNode from the control node, so that no host holds the kubeconfig
  gpuhold.k8s.gpu_node:
    name: "{{ agent_node_name }}"
    facts: "{{ ansible_facts.gpu }}"
    kubeconfig: "{{ agent_connection.kubeconfig }}"
    context: "{{ agent_connection.context }}"
  register: agent_report
