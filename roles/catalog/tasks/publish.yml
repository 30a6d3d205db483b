---
- name: Work out the classes and the budgets
  gpuhold.k8s.gpu_catalog_info:
    classes: "{{ catalog_classes }}"
    budgets: "{{ catalog_budgets }}"
    propose: "{{ catalog_propose }}"
  register: catalog_plan

# Budgets go first, so that a new class is never on offer without its cap.
- name: Publish the budgets, the Node labels and the classes
  gpuhold.k8s.k8s_apply:
    definition: "{{ catalog_plan.budgets + catalog_plan.nodes + catalog_plan.classes }}"
    field_manager: gpuhold-catalog
    force_conflicts: true
  when: (catalog_plan.budgets + catalog_plan.nodes + catalog_plan.classes) | length > 0
