---
- name: Check the inventory
  ansible.builtin.import_playbook: plays/check_inventory.yml

- name: List the fleet's GPUs
  hosts: "{{ gpu_hosts_pattern | default('gpu_hosts' if 'gpu_hosts' in groups else 'all') }}"
  gather_facts: false
  strategy: linear
  tags: [inventory]
  vars:
    gpu_report_path: "{{ gpu_report_file | default('', true) | string | trim }}"
    gpu_cards_path: "{{ gpu_cards_file | default('', true) | string | trim }}"
    gpu_report_form: "{{ (gpu_report_path | splitext | last | lower)[1:] }}"
    gpu_report_results: "{{ dict(ansible_play_hosts | zip(ansible_play_hosts | map('extract', hostvars, 'gpu_found'))) }}"
  tasks:
    - name: Refuse a report file of an unknown kind
      ansible.builtin.fail:
        msg: gpu_report_file is {{ gpu_report_path }}. Give a name that ends in .json or .csv.
      run_once: true # noqa: run-once[task]
      when: gpu_report_path != '' and gpu_report_form not in ['json', 'csv']

    - name: Refuse a file for the cards that is not CSV, or is the report's
      ansible.builtin.fail:
        msg: gpu_cards_file is {{ gpu_cards_path }}. Give a name that ends in .csv, and is not gpu_report_file.
      run_once: true # noqa: run-once[task]
      when:
        - gpu_cards_path != ''
        - >-
          gpu_cards_path | splitext | last | lower != '.csv'
          or gpu_cards_path | expanduser | realpath == gpu_report_path | expanduser | realpath

    - name: Prepare for the files that are named
      ansible.builtin.import_tasks: tasks/on_control_node.yml
      vars:
        control_node_tasks: prepare_report.yml

    # A host that cannot be read gets a row that says so, and fails at the end.
    - name: Find the GPUs
      gpuhold.k8s.gpu_facts:
        sysfs: "{{ gpu_sysfs | default(omit) }}"
        procfs: "{{ gpu_procfs | default(omit) }}"
        pod_resources_socket: "{{ gpu_pod_resources_socket | default(omit) }}"
        vendor_tools: "{{ gpu_vendor_tools | default(omit) }}"
        vendor_tools_timeout: "{{ gpu_vendor_tools_timeout | default(omit) }}"
      # Only root may open kubelet's socket.
      become: "{{ gpu_become | default(ansible_connection | default('ssh') not in ['local', 'ansible.builtin.local']) }}"
      register: gpu_found
      ignore_errors: true
      ignore_unreachable: true

    - name: Show the fleet
      ansible.builtin.debug:
        msg: "{{ (gpu_report_results | gpuhold.k8s.fleet_report).splitlines() }}"
      run_once: true # noqa: run-once[task]

    - name: Save the files that are named
      ansible.builtin.import_tasks: tasks/on_control_node.yml
      vars:
        control_node_tasks: save_report.yml

    - name: Fail the hosts that could not be read
      ansible.builtin.fail:
        msg: The report lacks this host's GPUs. Its row says why.
      when: not gpu_found.ansible_facts.gpu.sysfs.readable | default(false)
