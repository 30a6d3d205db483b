---
requires_ansible: ">=2.19.0"
action_groups:
  cluster:
    - gpu_agent_nodes
    - gpu_budget_info
    - gpu_catalog_info
    - gpu_claim
    - gpu_claim_info
    - gpu_class_info
    - gpu_cluster_info
    - gpu_maintenance
    - gpu_node
    - gpu_node_info
    - gpu_reservation
    - gpu_reservation_info
    - gpu_share_removal
    - gpu_uninstall
    - gpu_usage_info
    - k8s_apply
