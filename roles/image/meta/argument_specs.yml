---
argument_specs:
  main:
    short_description: Build the gpuhold image, and push or import it
    description:
      - Builds on the control node, from this collection's own code. Contacts the play's hosts only to import.
    options:
      image_name:
        description: The image's full name, with registry and tag. By default C(binder_image).
        type: str
      image_delivery:
        description:
          - V(push) sends it to its registry, with the builder's own login. V(import) loads it into each host's containerd.
          - By default V(import) for a name that starts with C(localhost/), otherwise V(push).
        type: str
        choices: [push, import, none]
      image_builder:
        description: V(auto) takes the first of the others that is installed.
        type: str
        choices: [auto, buildah, podman, docker]
        default: auto
      image_base:
        description: A base image that has Python 3.11 or newer, venv and libstdc++. By default the Containerfile's.
        type: str
        default: ""
      image_wheelhouse:
        description: A folder from C(make wheelhouse) on the control node. With it, no package index is asked.
        type: str
        default: ""
      image_build_args:
        description: More arguments for the builder's C(build), such as C(--platform=linux/arm64).
        type: list
        elements: str
        default: []
      image_push_args:
        description: More arguments for the builder's C(push), such as C(--authfile=/etc/registry.json).
        type: list
        elements: str
        default: []
      image_ctr:
        description: The words of the command that reaches kubelet's containerd. By default found from the host's sockets.
        type: list
        elements: str
        default: []
