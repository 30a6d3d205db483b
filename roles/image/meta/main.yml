---
galaxy_info:
  author: The gpuhold maintainers
  description: Build the gpuhold image, and push or import it.
  license: Apache-2.0
  min_ansible_version: "2.19"
dependencies: []
