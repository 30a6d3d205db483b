---
agent_mode: daemonset
agent_kubeconfig: "{{ gpu_kubeconfig | default('') }}"
agent_context: "{{ gpu_context | default('') }}"
agent_interval: 30s
agent_sysfs: "{{ gpu_sysfs | default('/sys', true) }}"
agent_procfs: "{{ gpu_procfs | default('/proc', true) }}"
agent_pod_resources_socket: "{{ gpu_pod_resources_socket | default('', true) }}"
agent_manage_host: true
agent_force: false

agent_python: python3
agent_wheelhouse: ""
agent_host_kubeconfig: ""

agent_daemonset: false
agent_namespace: gpuhold-agent
agent_image: "{{ binder_image | default('', true) }}"
agent_image_pull_policy: "{{ binder_image_pull_policy | default('IfNotPresent', true) }}"
agent_image_pull_secrets: "{{ binder_image_pull_secrets | default([], true) }}"
agent_node_selector: {kubernetes.io/os: linux}
agent_tolerations: [{operator: Exists}]
agent_resources: {requests: {cpu: 10m, memory: 80Mi}, limits: {memory: 256Mi}}
agent_host_network: false
agent_probe_port: 8081
agent_max_unavailable: 10%
agent_wait: true
agent_wait_timeout: 300
