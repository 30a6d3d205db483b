---
galaxy_info:
  author: The gpuhold maintainers
  description: Install the gpuhold CRDs, RBAC and binder in a cluster.
  license: Apache-2.0
  min_ansible_version: "2.19"
dependencies: []
