---
namespace: gpuhold
name: k8s
version: 0.2.0
readme: README.md
authors:
  - The gpuhold maintainers
description: Find the GPUs on your servers and hold them for tenants on Kubernetes.
license:
  - Apache-2.0
tags: [cloud, infrastructure, kubernetes, gpu, kubevirt]
dependencies: {}
# ansible-galaxy does not read .gitignore.
build_ignore:
  - ".*"
  - "*/.*"
  - "*__pycache__"
  - "*kubeconfig"
  - "*.tar.gz"
  - dist
  - wheelhouse
  - tests
