---
- name: Check that the cluster is fit
  ansible.builtin.assert:
    that: agent_blockers | length == 0
    fail_msg: "{{ agent_blockers | join(' ') }}"
    quiet: true
  run_once: true # noqa: run-once[task]
  vars:
    agent_elsewhere: "{{ agent_cluster.agent_namespaces | reject('eq', agent_namespace | string) | first | default('') }}"
    agent_cluster_checks:
      - wrong: "{{ not (agent_cluster.installed or ansible_check_mode) }}"
        say: The gpuhold CRDs are missing from the cluster. Run the playbook gpuhold.k8s.install first.

      - wrong: "{{ agent_elsewhere != '' }}"
        say: >-
          The agent is installed in the namespace {{ agent_elsewhere }}, and agent_namespace is {{ agent_namespace }}.
          Set agent_namespace back, or move it: run
          'kubectl delete daemonset,serviceaccount gpu-node-agent -n {{ agent_elsewhere }}', and then this again.
          Holds and GPUNodes stay meanwhile.
    agent_blockers: "{{ agent_cluster.blockers or agent_cluster_checks | selectattr('wrong') | map(attribute='say') }}"

- name: Check the variables
  ansible.builtin.import_tasks: check_variables.yml
