---
- name: Name the cluster
  ansible.builtin.import_tasks: ../../../playbooks/tasks/name_cluster.yml

- name: Find each host's Node
  ansible.builtin.import_tasks: identify.yml

- name: Check the cluster's part
  ansible.builtin.import_tasks: check_cluster.yml

- name: Refuse a host without a Node
  ansible.builtin.fail:
    msg: "{{ agent_cluster.unmatched[inventory_hostname] }}"
  when: inventory_hostname in agent_cluster.unmatched

- name: Check the hosts that get a systemd unit
  ansible.builtin.include_tasks: check_host.yml
  when: agent_mode == 'systemd'
