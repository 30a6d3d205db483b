---
- name: Refuse hosts of several clusters
  ansible.builtin.assert:
    that: ansible_play_hosts_all | map('extract', hostvars, 'gpu_expected_cluster') | unique | length == 1
    fail_msg: One run acts on one cluster. Choose it with --limit, such as --limit prod.
    quiet: true
