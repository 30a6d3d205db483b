---
binder_image: registry.example.com/gpuhold:1
binder_raw_resource_names: on-demand
binder_usage_period: month
binder_usage_labels: [example.com/customer]

# One host first, and the rest only if all is well.
gpu_serial: [1, 100%]
gpu_max_fail_percentage: 0

# This repository owns the catalog: what is taken out here is removed from the clusters.
catalog_prune: true
catalog_classes:
  - name: h100
    vendor: nvidia
    model: H100 SXM5 80GB
    mode: container
    resource_name: nvidia.com/gpu
    hardware: {model: NVIDIA H100 80GB HBM3, unit: card}
    tolerations:
      - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
    price:
      currency: EUR
      per_hour: 2.49
      on_demand_per_hour: 3.20
      spot_per_hour: 0.90
    spot: true
    earmark_after: 30m

# Not inventory_dir, because AWX keeps its inventory outside the project.
fleet_folder: "{{ ansible_config_file | dirname }}"
