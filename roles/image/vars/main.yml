---
image_reference: "{{ image_name | default('', true) | trim }}"
# Without a registry, each builder and runtime would complete the name in its own way.
image_reference_pattern: '(localhost|[\w-]+(\.[\w-]+)+|[\w.-]+:\d+)(/[a-z0-9]+([._-]+[a-z0-9]+)*)+:\w[\w.-]{0,127}\Z'
image_collection: "{{ role_path | dirname | dirname }}"
image_sources:
  - Containerfile
  - LICENSE
  - README.md
  - constraints.txt
  - controller
  - plugins/module_utils/gpuhold_host
  - pyproject.toml
image_wheels: "{{ query('ansible.builtin.fileglob', (image_wheelhouse | gpuhold.k8s.local_path) ~ '/*.whl') if image_wheelhouse else [] }}"
image_tool: "{{ image_tools.stdout_lines[0] | basename }}"
image_archive: "{{ image_folder.path }}/image.tar"
image_id: "sha256:{{ image_after.stdout | trim | replace('sha256:', '') }}"
image_id_command: >-
  {{ ['buildah', 'inspect', '--type=image', '--format={{.FromImageID}}'] if image_tool == 'buildah'
     else [image_tool, 'image', 'inspect', '--format={{.Id}}'] }}

# The stock socket is last: beside a distribution's own containerd, it is Docker's.
image_runtimes:
  - path: /var/lib/rancher/rke2/bin/ctr
    ctr: [/var/lib/rancher/rke2/bin/ctr, --address, /run/k3s/containerd/containerd.sock]
  - path: /run/k3s/containerd/containerd.sock
    ctr: [k3s, ctr]
  - path: /run/k0s/containerd.sock
    ctr: [k0s, ctr]
  - path: /var/snap/microk8s/common/run/containerd.sock
    ctr: [/snap/microk8s/current/bin/ctr, --address, /var/snap/microk8s/common/run/containerd.sock]
  - path: /run/containerd/containerd.sock
    ctr: [ctr]
image_found_ctr: "{{ image_ctr or image_sockets.results | selectattr('stat.exists') | map(attribute='item.ctr') | first | default([]) }}"
image_ctr_images: "{{ image_found_ctr + ['--namespace', 'k8s.io', 'images'] }}"
