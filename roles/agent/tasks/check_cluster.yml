---
- name: Refuse a cluster without gpuhold
  ansible.builtin.fail:
    msg: >-
      {{ agent_cluster.blockers | join(' ')
         or 'The gpuhold CRDs are missing from the cluster. Run the playbook gpuhold.k8s.install first.' }}
  run_once: true # noqa: run-once[task]
  when: agent_cluster.blockers | length > 0 or not (agent_cluster.installed or ansible_check_mode)

- name: Check the variables
  ansible.builtin.import_tasks: check_variables.yml
