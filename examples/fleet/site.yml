---
# Once for each cluster: ansible-playbook site.yml --limit prod --ask-vault-pass
- name: Install gpuhold, onboard the hosts and publish the catalog
  ansible.builtin.import_playbook: gpuhold.k8s.site

# After the catalog, so that no tenant exists without its budget.
- name: Set up the tenants
  ansible.builtin.import_playbook: tenants.yml
