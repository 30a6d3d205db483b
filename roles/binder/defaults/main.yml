---
binder_kubeconfig: "{{ gpu_kubeconfig | default('') }}"
binder_context: "{{ gpu_context | default('') }}"
binder_namespace: gpuhold-system
binder_mode: deployment
binder_image: ""
binder_webhook_url: ""
binder_raw_resource_names: allowed
binder_exempt_namespaces: []
binder_wait: true
binder_wait_timeout: 300
