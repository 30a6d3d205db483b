---
galaxy_info:
  author: The gpuhold maintainers
  description: Publish GPUClasses, listed or proposed from the GPUNodes, and GPUBudgets.
  license: Apache-2.0
  min_ansible_version: "2.19"
dependencies: []
