---
- name: Choose the GPUs' drivers
  when: passthrough_gpus | default([], true) != []
  become: "{{ gpu_become | default(ansible_connection | default('ssh') not in ['local', 'ansible.builtin.local']) }}"
  module_defaults:
    gpuhold.k8s.gpu_vfio:
      state: "{{ passthrough_state }}"
      ask_kubelet: "{{ passthrough_ask_kubelet }}"
      sysfs: "{{ gpu_sysfs | default(omit) }}"
      procfs: "{{ gpu_procfs | default(omit) }}"
      pod_resources_socket: "{{ gpu_pod_resources_socket | default(omit) }}"
  block:
    # A host that is refused does not even get the package.
    - name: Check that the GPUs can change drivers
      gpuhold.k8s.gpu_vfio:
        gpus: "{{ passthrough_gpus }}"
      check_mode: true
      register: passthrough_plan
      changed_when:
        - ansible_check_mode
        - passthrough_plan.changed or passthrough_plan.driverctl_missing | default(false)

    - name: Install driverctl
      ansible.builtin.package:
        name: driverctl
      when: passthrough_plan.driverctl_missing and not ansible_check_mode

    - name: Change the GPUs' drivers
      gpuhold.k8s.gpu_vfio:
        gpus: "{{ passthrough_gpus }}"
      when: passthrough_plan.functions | selectattr('changed') | length > 0 and not ansible_check_mode
