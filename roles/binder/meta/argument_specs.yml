---
argument_specs:
  main:
    short_description: Install the gpuhold CRDs, RBAC and binder
    description:
      - Runs once, on the control node, whichever hosts the play has.
      - Refuses a cluster older than 1.32, and C(gpu.cozystack.io) CRDs that it did not create.
    options:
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
          - With V(forbidden), pods and VMs get GPUs only through claims.
          - For V(external), also pass it to C(gpu-binder) as C(--gpu-raw-resource-names).
        type: str
        choices: [allowed, forbidden]
        default: allowed
      binder_exempt_namespaces:
        description: Namespaces that V(forbidden) leaves alone, besides C(kube-system) and the binder's own.
        type: list
        elements: str
        default: []
      binder_wait:
        description: Wait until the Deployment is rolled out.
        type: bool
        default: true
      binder_wait_timeout:
        description: Seconds to wait.
        type: int
        default: 300
