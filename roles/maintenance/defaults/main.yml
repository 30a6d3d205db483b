---
maintenance_kubeconfig: "{{ gpu_kubeconfig | default('') }}"
maintenance_context: "{{ gpu_context | default('') }}"
maintenance_tasks: ""
maintenance_duration: 2h
maintenance_id: ""
maintenance_force: false
maintenance_delete_emptydir_data: false
maintenance_drain_timeout: 600
maintenance_return_timeout: 600
maintenance_expected: {}
maintenance_ask_host: true
