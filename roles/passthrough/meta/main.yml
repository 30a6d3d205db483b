---
galaxy_info:
  author: The gpuhold maintainers
  description: Bind chosen GPUs to vfio-pci, now and after a reboot.
  license: Apache-2.0
  min_ansible_version: "2.19"
dependencies: []
