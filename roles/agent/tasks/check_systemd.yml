---
- name: Check the host's Node
  ansible.builtin.import_tasks: check_node.yml

- name: Check that the host may be changed
  ansible.builtin.assert:
    that: agent_manage_host | bool
    fail_msg: agent_mode=systemd needs agent_manage_host=true. Set that, or choose daemonset or none.
    quiet: true

- name: Look for Python, systemd and kubelet
  ansible.builtin.command:
    argv:
      - "{{ agent_python | trim }}"
      - "-"
      - "{{ agent_host_kubeconfig | trim }}"
      - "{{ agent_pod_resources_socket | trim }}"
      - "{{ agent_folder }}"
    stdin: "{{ lookup('ansible.builtin.file', 'survey.py') }}"
    expand_argument_vars: false
  become: "{{ agent_become }}"
  register: agent_survey
  changed_when: false
  failed_when: false
  check_mode: false

- name: Check that the host can run the agent
  ansible.builtin.assert:
    that: agent_survey.rc | default(1) == 0 and agent_found.missing | length == 0
    quiet: true
    fail_msg: >-
      {{ agent_found.missing | join(' ') if agent_survey.rc | default(1) == 0 else
         'Cannot run ' ~ agent_python ~ ' as root (' ~ (agent_survey.stderr | default('') or agent_survey.msg)
         ~ '). Install Python 3.10 or newer, and set agent_python to it.' }}

- name: Find out which release the host needs
  ansible.builtin.import_tasks: ../../../playbooks/tasks/on_control_node.yml
  vars:
    control_node_tasks: bundle_digest.yml
