---
- name: Check the variables
  ansible.builtin.assert:
    that: binder_problems | length == 0
    fail_msg: "{{ binder_problems | join(' ') }}"
    quiet: true
  vars:
    binder_problems: "{{ binder_checks | selectattr('wrong') | map(attribute='say') }}"
    binder_name_pattern: '[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?\Z'
    binder_duration_pattern: '(0|(\d+(\.\d+)?(ms|[smhdw]))+)\Z'
    binder_bad_namespaces: "{{ binder_exempt_namespace_names | reject('match', binder_name_pattern) }}"
    binder_bad_resources: "{{ binder_extra_resource_names | reject('match', '(?!gpuhold[.])[a-z0-9.-]+/[A-Za-z0-9_.-]+$') }}"
    binder_label_pattern: '([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?\Z'
    binder_bad_labels: "{{ binder_usage_label_keys | reject('match', binder_label_pattern) }}"
    binder_ports: "{{ [binder_webhook_port, binder_metrics_port, binder_probe_port] | map('int') }}"
    binder_checks:
      - wrong: "{{ binder_namespace | string is not match(binder_name_pattern) }}"
        say: binder_namespace must be at most 63 lower-case letters, digits and inner dashes, such as gpuhold-system.

      - wrong: "{{ binder_mode == 'deployment' and not binder_image | default('', true) | trim }}"
        say: >-
          binder_image is not set, and no image is published. Name one in your inventory and run
          "ansible-playbook -i INVENTORY gpuhold.k8s.image" to build it, then run this again.
          A name like registry.example.com/gpuhold:1 is pushed there; localhost/gpuhold:1 is imported into the hosts' containerd,
          which needs every Node of the cluster in the group gpu_hosts.
          Or set binder_mode=external and run gpu-binder yourself.

      - wrong: >-
          {{ binder_webhook_url | default('', true) | trim is not match('(https://[^\s/@?#]+(/[^\s?#]*)?)?\Z') }}
        say: binder_webhook_url must look like https://binder.example.com:9443, with no user, query or fragment.

      - wrong: "{{ binder_raw_resource_names == 'on-demand' and not binder_publish_shares | bool }}"
        say: >-
          binder_raw_resource_names=on-demand needs shares on the Nodes. Set binder_publish_shares to true,
          or binder_raw_resource_names to forbidden or allowed.

      - wrong: "{{ binder_bad_namespaces | length > 0 }}"
        say: binder_exempt_namespaces must list whole namespace names, such as gpu-operator, not {{ binder_bad_namespaces }}.

      - wrong: "{{ binder_lost_capacity_grace | string | replace(' ', '') is not match(binder_duration_pattern) }}"
        say: binder_lost_capacity_grace must be a duration like 30s, 5m or 9600h, not '{{ binder_lost_capacity_grace }}'.

      - wrong: "{{ binder_usage_retention | string | replace(' ', '') is not match(binder_duration_pattern) }}"
        say: binder_usage_retention must be a duration like 30s, 5m or 9600h, not '{{ binder_usage_retention }}'.

      - wrong: "{{ binder_usage_retention | string | replace(' ', '') is match('[0-9.]+m$') }}"
        say: binder_usage_retention could mean months, but would delete usage records in minutes. Write it like 180d, or 0 for ever.

      - wrong: "{{ binder_usage_period_name not in ['none', 'day', 'month'] }}"
        say: binder_usage_period must be month, day or none, not '{{ binder_usage_period }}'.

      - wrong: "{{ binder_bad_labels | length > 0 }}"
        say: binder_usage_labels must list the keys of labels, such as example.com/cost-center, not {{ binder_bad_labels }}.

      - wrong: "{{ binder_bad_resources | length > 0 }}"
        say: binder_resource_names must list names like nvidia.com/gpu, not {{ binder_bad_resources }}.

      # The binder does not run as root, so it cannot open a lower port.
      - wrong: "{{ binder_ports | select('ge', 1024) | select('le', 65535) | unique | length < 3 }}"
        say: binder_webhook_port, binder_metrics_port and binder_probe_port must be three different ports from 1024 to 65535.

      - wrong: >-
          {{ binder_host_network | bool and agent_host_network | default(false) | bool
             and agent_probe_port | default(8081) | int in binder_ports }}
        say: The binder and the agent would open the same port on a Node. Give agent_probe_port another, such as 8082.

      - wrong: >-
          {{ binder_catalog_subjects | reject('string') | length
             != binder_catalog_subjects | select('mapping') | selectattr('name', 'defined') | selectattr('kind', 'defined')
                | selectattr('kind', 'in', ['Group', 'User', 'ServiceAccount']) | length }}
        say: >-
          Each of binder_catalog_readers must be a group's name, or have a name and a kind of Group, User or ServiceAccount.
