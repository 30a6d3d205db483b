---
- name: The cluster knows each host's GPUs and offers them
  hosts: localhost
  gather_facts: false
  vars:
    found: "{{ (listing.stdout | from_json)['items'] }}"
    gpu_nodes: "{{ found | selectattr('kind', 'eq', 'GPUNode') }}"
  tasks:
    - name: List what site made
      ansible.builtin.command:
        argv:
          - "{{ lab_kubectl }}"
          - --kubeconfig={{ gpu_kubeconfig }}
          - get
          - gpunodes,gpuclasses,daemonsets
          - --all-namespaces
          - --output=json
      register: listing
      changed_when: false

    - name: Compare it with the hosts
      ansible.builtin.assert:
        that:
          - gpu_nodes | map(attribute='metadata.name') == ['pushed']
          - gpu_nodes[0].status.devices | map(attribute='model') == ['L40S'] * 4
          - found | selectattr('kind', 'eq', 'GPUClass') | map(attribute='metadata.name') == ['l40s']
          - found | selectattr('kind', 'eq', 'DaemonSet') | map(attribute='metadata.name') == ['gpu-node-agent']
