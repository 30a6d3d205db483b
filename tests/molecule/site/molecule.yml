---
# tests/integration/test_molecule.py makes the cluster and the hosts, and runs this scenario on them.
prerun: false
ansible:
  executor:
    backend: ansible-playbook
    args:
      ansible_playbook:
        - --inventory=${LAB_INVENTORY}
  cfg:
    defaults:
      internal_poll_interval: 0.01
    connection:
      pipelining: true
scenario:
  test_sequence: [check, side_effect, converge, idempotence, verify]
