---
# Tries until the host has maintenance_awaited. If it stays short, ending the maintenance fails and says of what.
- name: Count the host's GPUs
  gpuhold.k8s.gpu_facts:
    sysfs: "{{ agent_sysfs | default(gpu_sysfs) | default(omit, true) }}"
    procfs: "{{ agent_procfs | default(gpu_procfs) | default(omit, true) }}"
    pod_resources_socket: "{{ agent_pod_resources_socket | default(gpu_pod_resources_socket) | default(omit, true) }}"
    vendor_tools: "{{ gpu_vendor_tools | default(omit) }}"
    vendor_tools_timeout: "{{ gpu_vendor_tools_timeout | default(omit) }}"
  # Only root may open kubelet's socket.
  become: "{{ gpu_become | default(not maintenance_is_local) }}"
  register: maintenance_found
  until: >-
    maintenance_found is failed
    or maintenance_found.ansible_facts.gpu | gpuhold.k8s.gpu_shortfall(maintenance_awaited) == []
    or maintenance_found.attempts * maintenance_poll_seconds > maintenance_return_timeout | int
  retries: "{{ maintenance_return_timeout | int // maintenance_poll_seconds + 1 }}"
  delay: "{{ maintenance_poll_seconds }}"
  when: maintenance_ask_host | bool
