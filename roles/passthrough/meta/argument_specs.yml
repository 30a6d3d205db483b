---
argument_specs:
  main:
    short_description: Bind chosen GPUs to vfio-pci
    description:
      - Does nothing unless O(passthrough_gpus) is set. It never reboots.
      - Checks the host first, then installs driverctl if it is missing, then runs M(gpuhold.k8s.gpu_vfio).
    options:
      passthrough_gpus:
        description: PCI addresses (quoted), models such as V(L40S), or IDs such as V(10de:26b9).
        type: list
        elements: str
        default: []
      passthrough_state:
        description: V(absent) gives those GPUs back to the host's drivers.
        type: str
        choices: [present, absent]
        default: present
      passthrough_ask_kubelet:
        description: Refuse a GPU that a pod holds, and any GPU while the host's kubelet cannot be asked.
        type: bool
        default: true
