---
argument_specs:
  main:
    short_description: Install the gpuhold CRDs, RBAC and binder
    description:
      - Runs once, on the control node, whichever hosts the play has.
      - Refuses a cluster older than 1.32, and C(gpu.cozystack.io) CRDs that it did not create.
    options: &options
      binder_kubeconfig:
        description: A kubeconfig's path or content. By default C(gpu_kubeconfig), else the usual places.
        type: raw
      binder_context:
        description: The kubeconfig context. By default C(gpu_context), else the current one.
        type: str
      binder_namespace:
        description: The namespace of the binder and its ServiceAccount.
        type: str
        default: gpuhold-system
      binder_mode:
        description: V(deployment) runs the binder in the cluster. With V(external), you run C(gpu-binder) yourself.
        type: str
        choices: [deployment, external]
        default: deployment
      binder_image:
        description: An image that has C(gpu-binder) on its path. Needed for V(deployment).
        type: str
        default: ""
      binder_webhook_url:
        description:
          - For V(external), the https address at which the API server can reach the binder.
          - Without it there are no webhooks, so GPUs can be held but no pod or VM can use them.
        type: str
        default: ""
      binder_raw_resource_names:
        description:
          - What becomes of a pod or VM that asks for GPUs without a claim or a reservation.
          - With V(on-demand), which is recommended, it is budgeted and billed while it runs. With V(forbidden) it is refused.
          - With V(allowed) it runs unbilled, and can take GPUs that others hold.
          - For V(external), also pass it to C(gpu-binder) as C(--gpu-raw-resource-names).
        type: str
        choices: [allowed, forbidden, on-demand]
        default: allowed
      binder_exempt_namespaces:
        description: Namespaces that V(forbidden) and V(on-demand) leave alone, besides C(kube-system) and the binder's own.
        type: list
        elements: str
        default: []
      binder_image_pull_policy:
        description: When kubelet pulls the image.
        type: str
        choices: [Always, IfNotPresent, Never]
        default: IfNotPresent
      binder_image_pull_secrets:
        description: Names of pull Secrets that you keep in the namespace.
        type: list
        elements: str
        default: []
      binder_catalog_readers:
        description: Who may list the classes. Each entry is a group's name, or an RBAC subject with C(kind) and C(name).
        type: list
        elements: raw
        default: ["system:authenticated"]
      binder_host_network:
        description:
          - Run on the Nodes' own network, for an API server that cannot reach pods.
          - Each replica then needs a Node of its own, with the three ports free.
        type: bool
        default: false
      binder_webhook_port:
        description: The port of the webhooks, which the API server must reach.
        type: int
        default: 9443
      binder_metrics_port:
        description: The port of the metrics.
        type: int
        default: 8080
      binder_probe_port:
        description: The port of the health probes.
        type: int
        default: 8081
      binder_replicas:
        description: How many replicas. One leads, and all serve the webhooks.
        type: int
        default: 2
      binder_node_selector:
        description: Labels of the Nodes that may run the binder.
        type: dict
        default: {}
      binder_tolerations:
        description: The binder's tolerations.
        type: list
        elements: dict
        default: []
      binder_priority_class:
        description: The binder's PriorityClass, such as C(system-cluster-critical).
        type: str
        default: ""
      binder_resources:
        description: The container's resources. Memory grows with the cluster, so there is no limit.
        type: dict
        default: {requests: {cpu: 100m, memory: 128Mi}}
      binder_enable_gpu:
        description: With V(false) nothing new is placed, but deletions complete and usage is recorded.
        type: bool
        default: true
      binder_publish_shares:
        description:
          - With V(false) the binder has no right to change Nodes, so reservations and V(on-demand) cannot work.
          - Changing it to V(false) removes the shares from the Nodes, and deletes the pods that wait for one.
          - For V(external), first pass it to C(gpu-binder) as C(--publish-shares).
        type: bool
        default: true
      binder_protect_nodes:
        description:
          - Annotate Nodes that have holds, so that Cluster Autoscaler and Karpenter keep them. Needs O(binder_publish_shares).
          - For V(external), pass it to C(gpu-binder) as C(--protect-nodes).
        type: bool
        default: true
      binder_resource_names:
        description: GPU resource names beyond those of the classes and the GPUNodes.
        type: list
        elements: str
        default: []
      binder_lost_capacity_grace:
        description: How long holds outlast a node's loss of capacity.
        type: str
        default: 5m
      binder_usage_retention:
        description: How long usage records are kept, such as V(180d). V(0) keeps them for ever.
        type: str
        default: 9600h
      binder_usage_period:
        description: With V(month) or V(day), an open hold also leaves a usage record at each such boundary, in UTC.
        type: str
        default: none
      binder_usage_labels:
        description: The keys of the namespace labels that usage records carry.
        type: list
        elements: str
        default: []
      binder_monitoring:
        description: Whether to make a ServiceMonitor, alerts and a dashboard. V(auto) makes each where its kind is served.
        type: str
        choices: [auto, always, never]
        default: auto
      binder_monitoring_labels:
        description: Labels by which your Prometheus selects the ServiceMonitor and the alerts.
        type: dict
        default: {}
      binder_dashboard_labels:
        description: Labels by which Grafana's sidecar finds the dashboard's ConfigMap.
        type: dict
        default: {grafana_dashboard: "1"}
      binder_long_wait_seconds:
        description: How long a claim may wait before an alert.
        type: int
        default: 1800
      binder_wait:
        description: Wait until the Deployment is rolled out.
        type: bool
        default: true
      binder_wait_timeout:
        description: Seconds to wait.
        type: int
        default: 300
  render:
    short_description: Write the manifests to a folder
    description: Needs no cluster. The folder is C(gpu_render_dir).
    options: *options
