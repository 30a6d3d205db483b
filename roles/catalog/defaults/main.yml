---
catalog_kubeconfig: "{{ gpu_kubeconfig | default('') }}"
catalog_context: "{{ gpu_context | default('') }}"
catalog_classes: []
catalog_budgets: []
catalog_prune: false
catalog_propose: "{{ not catalog_classes }}"
