---
argument_specs:
  main:
    short_description: Publish GPUClasses and GPUBudgets
    description:
      - Publishes the listed classes, or proposes classes from the GPUNodes.
      - Adds C(hardware) to each unlisted class whose Nodes all report the same.
      - Publishes the listed budgets, before any class.
      - Then removes those that are listed as absent. It never ends a hold.
      - Runs once, on the control node, whichever hosts the play has.
    options:
      catalog_kubeconfig:
        description: A kubeconfig's path or content. By default C(gpu_kubeconfig), else the usual places.
        type: raw
      catalog_context:
        description: The kubeconfig context. By default C(gpu_context), else the current one.
        type: str
      catalog_classes:
        description: The classes to publish, as in O(gpuhold.k8s.gpu_catalog_info#module:classes).
        type: list
        elements: dict
        default: []
      catalog_budgets:
        description: The budgets to publish, as in O(gpuhold.k8s.gpu_catalog_info#module:budgets).
        type: list
        elements: dict
        default: []
      catalog_prune:
        description: Also remove the classes and budgets that this role published and that are no longer listed.
        type: bool
        default: false
      catalog_propose:
        description: Propose classes for GPUs that no class sells. By default, only when none is listed.
        type: bool
