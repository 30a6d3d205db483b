---
- name: Work out the listed classes and budgets
  gpuhold.k8s.gpu_catalog_info:
    classes: "{{ catalog_classes }}"
    budgets: "{{ catalog_budgets }}"
    offline: true
  register: catalog_listed
