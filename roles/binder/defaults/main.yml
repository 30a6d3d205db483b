---
binder_kubeconfig: "{{ gpu_kubeconfig | default('') }}"
binder_context: "{{ gpu_context | default('') }}"
binder_namespace: gpuhold-system
binder_mode: deployment
binder_image: ""
binder_webhook_url: ""
binder_raw_resource_names: allowed
binder_exempt_namespaces: []
binder_image_pull_policy: IfNotPresent
binder_image_pull_secrets: []
binder_catalog_readers: ["system:authenticated"]
binder_host_network: false
binder_webhook_port: 9443
binder_metrics_port: 8080
binder_probe_port: 8081
binder_replicas: 2
binder_node_selector: {}
binder_tolerations: []
binder_priority_class: ""
binder_resources: {requests: {cpu: 100m, memory: 128Mi}}
binder_enable_gpu: true
binder_publish_shares: true
binder_protect_nodes: true
binder_resource_names: []
binder_lost_capacity_grace: 5m
binder_usage_retention: 9600h
binder_usage_period: none
binder_usage_labels: []
binder_monitoring: auto
binder_monitoring_labels: {}
binder_dashboard_labels: {grafana_dashboard: "1"}
binder_long_wait_seconds: 1800
binder_wait: true
binder_wait_timeout: 300
