---
- name: Set up the tenants
  hosts: gpu_hosts
  gather_facts: false
  strategy: linear
  # The hosts only lend their variables. Each task runs once, on the control node.
  run_once: true # noqa: run-once[play]
  vars:
    ansible_connection: local
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
  module_defaults:
    group/gpuhold.k8s.cluster:
      kubeconfig: "{{ gpu_kubeconfig }}"
  tags: [tenants]
  tasks:
    - name: Check the limit
      ansible.builtin.import_tasks: tasks/one_cluster.yml

    - name: Give each tenant a namespace that its group administers
      gpuhold.k8s.k8s_apply:
        definition:
          - apiVersion: v1
            kind: Namespace
            metadata:
              name: "{{ item.name }}"
              labels:
                example.com/customer: "{{ item.name }}"
                example.com/plan: "{{ item.plan }}"
          - apiVersion: rbac.authorization.k8s.io/v1
            kind: RoleBinding
            metadata: {name: tenant, namespace: "{{ item.name }}"}
            roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: admin}
            subjects:
              - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "tenant:{{ item.name }}"}
      loop: "{{ fleet_tenants }}"

    - name: Reserve what their contracts promise
      gpuhold.k8s.gpu_reservation:
        name: "{{ item.name }}"
        namespace: "{{ item.namespace }}"
        state: "{{ item.state | default('present') }}"
        class_name: "{{ item.class_name | default(omit) }}"
        count: "{{ item.count | default(omit) }}"
        replicas: "{{ item.replicas | default(omit) }}"
        start_at: "{{ item.start_at | default(omit) }}"
        end_at: "{{ item.end_at | default(omit) }}"
        queue: true
      loop: "{{ fleet_reservations }}"
