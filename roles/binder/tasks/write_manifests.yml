---
- name: Check the variables
  ansible.builtin.import_tasks: check_variables.yml

- name: Read the manifests
  ansible.builtin.set_fact:
    binder_objects: >-
      {{ (binder_base_manifests + (binder_webhook_manifests if binder_has_webhooks else []) + binder_tenant_manifests
          + (binder_workload_manifests if binder_mode == 'deployment' else []) + binder_monitoring_manifests.present)
         | flatten | map('from_yaml_all') | flatten }}

- name: Make the folder
  ansible.builtin.file:
    path: "{{ binder_folder }}"
    state: directory
    mode: u+rwx

- name: Write the manifests
  ansible.builtin.template:
    src: rendered.yaml.j2
    dest: "{{ binder_folder }}/{{ item.key }}"
    mode: "0644"
  loop: "{{ binder_files | dict2items }}"
  loop_control:
    label: "{{ binder_folder }}/{{ item.key }}"
  vars:
    binder_files:
      1-crds.yaml: "{{ binder_objects | selectattr('kind', 'eq', 'CustomResourceDefinition') }}"
      2-binder.yaml: "{{ binder_objects | rejectattr('kind', 'eq', 'CustomResourceDefinition') }}"
      3-agent.yaml: "{{ agent_rendered | default([]) | map('from_yaml_all') | flatten }}"
      4-catalog.yaml: "{{ catalog_listed.budgets | default([]) + catalog_listed.classes | default([]) }}"

- name: Say what the files leave out
  ansible.builtin.debug:
    msg: "{{ lookup('ansible.builtin.template', 'render-summary.txt.j2').splitlines() }}"
