---
argument_specs:
  main:
    short_description: Run gpu-node-agent on GPU hosts
    description:
      - Gives each host of the play the agent that its O(agent_mode) names, and takes away any other.
      - The cluster is reached from the control node. The DaemonSet is made from the variables of the first host that it serves.
    options: &options
      agent_mode:
        description: How this host's agent runs. With V(none), only a playbook reports its GPUs.
        type: str
        choices: [daemonset, systemd, none]
        default: daemonset
      agent_kubeconfig:
        description: The control node's kubeconfig, as a path or its content. By default C(gpu_kubeconfig).
        type: raw
      agent_context:
        description: The kubeconfig context. By default C(gpu_context), else the current one.
        type: str
      agent_interval:
        description: How often the agent syncs; at least 1s.
        type: str
        default: 30s
      agent_sysfs:
        description: Where sysfs is on the host. By default C(gpu_sysfs), else /sys.
        type: str
      agent_procfs:
        description: Where procfs is on the host. By default C(gpu_procfs), else /proc.
        type: str
      agent_pod_resources_socket:
        description:
          - kubelet's pod-resources socket. By default C(gpu_pod_resources_socket).
          - Without either, V(systemd) looks for it, and the DaemonSet uses the one under /var/lib/kubelet.
        type: str
      agent_manage_host:
        description: With V(false), the role never connects to the host, so it neither installs nor removes a unit.
        type: bool
        default: true
      agent_force:
        description: Offboard a host even though claims are held there, it is unreachable, or it matches no Node.
        type: bool
        default: false
      agent_python:
        description: For V(systemd), the host's Python 3.10 or newer, from which the agent's venv is made.
        type: str
        default: python3
      agent_wheelhouse:
        description: For V(systemd), a control node's folder from C(make wheelhouse). Hosts then need no package index.
        type: str
        default: ""
      agent_host_kubeconfig:
        description: For V(systemd), the path of the agent's kubeconfig on the host. By default kubelet's own.
        type: str
        default: ""
      agent_daemonset:
        description: Run the DaemonSet even if no host of the play has that mode, for Nodes outside the inventory.
        type: bool
        default: false
      agent_namespace:
        description: The DaemonSet's own namespace. The role lets its pods mount host paths.
        type: str
        default: gpuhold-agent
      agent_image:
        description: An image that has C(gpu-node-agent) on its path. By default C(binder_image).
        type: str
      agent_image_pull_policy:
        description: By default C(binder_image_pull_policy), else V(IfNotPresent).
        type: str
        choices: [Always, IfNotPresent, Never]
      agent_image_pull_secrets:
        description: Names of Secrets in O(agent_namespace). By default C(binder_image_pull_secrets).
        type: list
        elements: str
      agent_node_selector:
        description: The Nodes that the DaemonSet runs on.
        type: dict
        default: {kubernetes.io/os: linux}
      agent_tolerations:
        description: The DaemonSet's tolerations.
        type: list
        elements: dict
        default: [{operator: Exists}]
      agent_resources:
        description: The container's requests and limits.
        type: dict
        default: {requests: {cpu: 10m, memory: 80Mi}, limits: {memory: 256Mi}}
      agent_host_network:
        description: Run the pods in their hosts' network.
        type: bool
        default: false
      agent_probe_port:
        description: The port of the pods' probes.
        type: int
        default: 8081
      agent_max_unavailable:
        description: On how many Nodes at once an update replaces the DaemonSet's pod, as a number or a percentage.
        type: raw
        default: 10%
      agent_wait:
        description: Wait until the DaemonSet's pod on every Ready Node has synced.
        type: bool
        default: true
      agent_wait_timeout:
        description: Seconds to wait for the next pod.
        type: int
        default: 300
  preflight:
    short_description: Find each host's Node and check it, changing nothing
    description: Names all that is missing on the hosts and in the cluster.
    options: *options
  check_fleet:
    short_description: Match the hosts to Nodes
    description: The part of C(preflight) that needs all the hosts at once.
    options: *options
  offboard_fleet:
    short_description: Match the hosts to Nodes
    description: The part of C(offboard) that needs all the hosts at once.
    options: *options
  without_hosts:
    short_description: Set up the cluster's part alone, for Nodes that are in no inventory
    description: Installs the RBAC, the policy and the DaemonSet, and contacts no host.
    options: *options
  offboard:
    short_description: Remove each host's agent and GPUNode
    description: Refuses while claims are held on the host's Node, unless forced.
    options: *options
  render:
    short_description: Collect the manifests for the playbook C(gpuhold.k8s.render)
    description: Needs no cluster, and contacts no host.
    options: *options
