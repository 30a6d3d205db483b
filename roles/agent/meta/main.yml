---
galaxy_info:
  author: The gpuhold maintainers
  description: Run gpu-node-agent on GPU hosts, as a DaemonSet or under systemd.
  license: Apache-2.0
  min_ansible_version: "2.19"
dependencies: []
