---
gpu_kubeconfig: "{{ lookup('file', fleet_folder ~ '/kubeconfigs/stage.vault') | from_yaml }}"
gpu_expected_cluster: https://stage.example.com:6443

catalog_budgets:
  - name: everyone
    namespace_selector: {}
    scope: PerNamespace
    limits: {total: 2}

fleet_tenants:
  - {name: acme, plan: contract}

fleet_reservations: []
