---
agent_labels:
  app.kubernetes.io/name: gpu-node-agent
  app.kubernetes.io/part-of: gpuhold

# The manifests as YAML text, in the order of applying. Building them needs no cluster.
# The policy comes before every grant, and so is removed after them.
agent_base_manifests:
  - "{{ lookup('ansible.builtin.template', 'own-gpunode.yaml.j2') }}"
agent_systemd_manifests:
  - "{{ lookup('ansible.builtin.template', 'kubelet-access.yaml.j2') }}"
agent_workload_manifests:
  - "{{ lookup('ansible.builtin.template', 'daemonset-access.yaml.j2') }}"
  - "{{ lookup('ansible.builtin.template', 'daemonset.yaml.j2', template_vars=agent_pod_settings) }}"

agent_rollout_step: "{{ agent_max_unavailable | string | replace(' ', '') }}"

agent_connection:
  kubeconfig: "{{ agent_kubeconfig | gpuhold.k8s.resolve_kubeconfig }}"
  context: "{{ gpu_target.contexts[inventory_hostname] }}"
agent_is_local: "{{ ansible_connection | default('ssh') in ['local', 'ansible.builtin.local'] }}"
agent_become: "{{ gpu_become | default(not agent_is_local) }}"

# Of the hosts that have not failed so far.
agent_host_names: "{{ ansible_play_batch }}"
agent_hosts: "{{ agent_host_names | map('extract', hostvars, 'agent_host') }}"
agent_modes: "{{ agent_hosts | map(attribute='mode') + (['daemonset'] if agent_daemonset | bool else []) }}"
agent_node_name: "{{ agent_cluster.node_names[inventory_hostname] }}"

# The DaemonSet takes these from the first host that it serves. Another mode's host may have other paths, or no image.
agent_host_settings:
  agent_image: "{{ agent_image }}"
  agent_image_pull_policy: "{{ agent_image_pull_policy }}"
  agent_image_pull_secrets: "{{ agent_image_pull_secrets }}"
  agent_node_selector: "{{ agent_node_selector }}"
  agent_tolerations: "{{ agent_tolerations }}"
  agent_resources: "{{ agent_resources }}"
  agent_host_network: "{{ agent_host_network }}"
  agent_probe_port: "{{ agent_probe_port }}"
  agent_rollout_step: "{{ agent_rollout_step }}"
  agent_interval: "{{ agent_interval }}"
  agent_sysfs: "{{ agent_sysfs }}"
  agent_procfs: "{{ agent_procfs }}"
  agent_pod_resources_socket: "{{ agent_pod_resources_socket }}"
agent_pod_settings: "{{ (agent_hosts | selectattr('mode', 'eq', 'daemonset') or agent_hosts)[0].settings }}"

agent_unit: gpu-node-agent.service
agent_unit_file: /etc/systemd/system/{{ agent_unit }}
agent_folder: /opt/gpuhold-agent
agent_found: "{{ agent_survey.stdout | from_json }}"
# Each version of the code gets a venv of its own, so that a failed upgrade leaves the running agent whole.
agent_release: "{{ agent_folder }}/{{ agent_digest.stdout }}-python{{ agent_found.python }}"
agent_command:
  - "{{ agent_release }}/bin/gpu-node-agent"
  - --node-name={{ agent_node_name }}
  - --kubeconfig={{ agent_found.kubeconfig }}
  - --pod-resources-socket={{ agent_found.socket }}
  - --sysfs={{ agent_sysfs }}
  - --procfs={{ agent_procfs }}
  - --interval={{ agent_interval }}
  - --health-probe-bind-address=0
agent_bundle_command:
  - "{{ ansible_playbook_python }}"
  - "{{ role_path }}/files/bundle.py"
  # Modules run in the playbook's folder, not where the command was typed.
  - --wheelhouse={{ agent_wheelhouse | trim | expanduser | realpath if agent_wheelhouse else "" }}
