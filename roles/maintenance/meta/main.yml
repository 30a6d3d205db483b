---
galaxy_info:
  author: The gpuhold maintainers
  description: Drain GPU hosts without losing their holds, run your tasks, and give them back whole.
  license: Apache-2.0
  min_ansible_version: "2.19"
dependencies: []
