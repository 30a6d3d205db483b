---
requires_ansible: ">=2.19.0"
action_groups:
  cluster:
    - gpu_agent_nodes
    - gpu_catalog_info
    - gpu_claim
    - gpu_cluster_info
    - gpu_node
    - gpu_node_info
    - gpu_reservation
    - gpu_share_removal
    - gpu_uninstall
    - k8s_apply
