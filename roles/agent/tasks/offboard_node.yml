---
# A pod that still ran would make the GPUNode again.
- name: Take the DaemonSet's pod off the Node
  gpuhold.k8s.gpu_agent_nodes:
    modes: "{{ {agent_node_name: 'none'} }}"
    namespace: "{{ agent_cluster.agent_namespaces | first | default(agent_namespace) }}"
    wait: true
    wait_timeout: "{{ agent_wait_timeout }}"

- name: Delete the GPUNode
  gpuhold.k8s.gpu_node:
    name: "{{ agent_node_name }}"
    state: absent
    force: "{{ agent_force }}"
