---
- name: Install from a bundle of the collection's code
  vars:
    agent_unpacked: "{{ agent_release }}/bundle"
    agent_pip_source: >-
      {{ ['--no-index', '--find-links', agent_unpacked ~ '/wheels'] if agent_wheelhouse
         else ['--constraint', agent_unpacked ~ '/source/constraints.txt'] }}
  block:
    - name: Pack it on the control node
      ansible.builtin.import_tasks: ../../../playbooks/tasks/on_control_node.yml
      vars:
        control_node_tasks: bundle_pack.yml

    - name: Install it on the host
      become: "{{ agent_become }}"
      block:
        - name: Make the venv
          ansible.builtin.command:
            argv: ["{{ agent_python | trim }}", -m, venv, --clear, "{{ agent_release }}"]
          changed_when: true

        - name: Copy the bundle
          ansible.builtin.copy:
            src: "{{ agent_bundle.path }}"
            dest: "{{ agent_unpacked }}.zip"
            mode: "0600"
          diff: false

        - name: Unpack it
          ansible.builtin.command:
            argv: ["{{ agent_release }}/bin/python", -m, zipfile, -e, "{{ agent_unpacked }}.zip", "{{ agent_unpacked }}"]
          changed_when: true

        - name: Install the agent and its libraries, from agent_wheelhouse or else the host's package index
          ansible.builtin.command:
            argv: >-
              {{ [agent_release ~ '/bin/python', '-m', 'pip', 'install', '--quiet', '--no-cache-dir',
                  '--disable-pip-version-check', '--only-binary=:all:', agent_unpacked ~ '/source'] + agent_pip_source }}
          changed_when: true

        - name: Remove the host's copy of the bundle
          ansible.builtin.file:
            path: "{{ item }}"
            state: absent
          loop: ["{{ agent_unpacked }}", "{{ agent_unpacked }}.zip"]
  always:
    - name: Clean up on the control node
      ansible.builtin.import_tasks: ../../../playbooks/tasks/on_control_node.yml
      vars:
        control_node_tasks: bundle_remove.yml
