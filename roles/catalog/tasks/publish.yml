---
- name: Work out the classes and the budgets
  gpuhold.k8s.gpu_catalog_info:
    classes: "{{ catalog_classes }}"
    budgets: "{{ catalog_budgets }}"
    propose: "{{ catalog_propose }}"
    prune: "{{ catalog_prune }}"
    compare: true
    pending_reports: "{{ catalog_pending_reports | default({}) }}"
  register: catalog_plan

# A task of their own, so that a refused budget ends the run before anything goes on sale without its cap.
- name: Publish the budgets
  gpuhold.k8s.k8s_apply:
    definition: "{{ catalog_plan.budgets }}"
    field_manager: gpuhold-catalog
    force_conflicts: true
  when: catalog_plan.budgets | length > 0

# Before the classes, since a new class may rely on it to keep the old ones off its nodes.
- name: Add hardware to published classes
  gpuhold.k8s.k8s_apply:
    definition: "{{ catalog_plan.hardware }}"
    field_manager: gpuhold-catalog-hardware
    force_conflicts: true
  when: catalog_plan.hardware | length > 0

- name: Publish the Node labels and the classes
  gpuhold.k8s.k8s_apply:
    definition: "{{ catalog_plan.nodes + catalog_plan.classes }}"
    field_manager: gpuhold-catalog
    force_conflicts: true
  when: (catalog_plan.nodes + catalog_plan.classes) | length > 0

# Last, so that a renamed budget caps under its new name before it stops under the old.
- name: Remove the classes and the budgets that are not wanted
  gpuhold.k8s.k8s_apply:
    definition: "{{ catalog_plan.removals }}"
    state: absent
    on_refusal: stop
  when: catalog_plan.removals | length > 0
