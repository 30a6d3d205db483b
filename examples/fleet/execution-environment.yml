---
# For AWX: ansible-builder build --tag registry.example.com/fleet-ee:1
version: 3
images:
  base_image:
    name: registry.example.com/fedora:43
dependencies:
  python_interpreter:
    package_system: python3
  ansible_core:
    package_pip: ansible-core>=2.19
  ansible_runner:
    package_pip: ansible-runner
  galaxy: requirements.yml
  python:
    # The info modules run its kubectl-gpu.
    - gpuhold @ git+https://git.example.com/gpuhold.git@main
  system:
    - openssh-clients
additional_build_steps:
  prepend_base:
    # The collection and the package both come from Git.
    - RUN dnf install --assumeyes git-core
