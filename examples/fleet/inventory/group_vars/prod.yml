---
gpu_kubeconfig: "{{ lookup('file', fleet_folder ~ '/kubeconfigs/prod.vault') | from_yaml }}"
gpu_expected_cluster: https://prod.example.com:6443

catalog_budgets:
  - name: acme
    namespaces: [acme]
    limits: {h100: 12}
    max_advance: 90d
    priority: 10
  - name: trials
    namespace_selector: {example.com/plan: trial}
    scope: PerNamespace
    gpu_hours: 50
    max_duration: 8h

fleet_tenants:
  - {name: acme, plan: contract}
  - {name: globex, plan: trial}

fleet_reservations:
  - {name: training, namespace: acme, class_name: h100, count: 8}
