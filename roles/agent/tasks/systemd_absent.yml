---
- name: Look for the unit and its venv
  ansible.builtin.stat:
    path: "{{ item }}"
    get_checksum: false
    get_mime: false
    get_attributes: false
  loop: ["{{ agent_unit_file }}", "{{ agent_folder }}"]
  register: agent_traces

- name: Remove what is there
  become: "{{ agent_become }}"
  vars:
    agent_leftovers: "{{ agent_traces.results | default([]) | selectattr('stat', 'defined') | selectattr('stat.exists') | map(attribute='item') }}"
  block:
    - name: Stop the agent
      ansible.builtin.systemd_service:
        name: "{{ agent_unit }}"
        enabled: false
        state: stopped
      when: agent_unit_file in agent_leftovers

    - name: Delete the unit and its venv
      ansible.builtin.file:
        path: "{{ item }}"
        state: absent
      loop: "{{ agent_leftovers }}"

    - name: Make systemd forget the unit
      ansible.builtin.systemd_service:
        daemon_reload: true
      when: agent_unit_file in agent_leftovers
