---
- name: Refuse an incomplete name
  ansible.builtin.fail:
    msg: >-
      Set binder_image to a name with a registry and a tag, in lower case: registry.example.com/gpuhold:1 to push it,
      or localhost/gpuhold:1 to import it into the hosts' containerd.
  when: image_reference is not match(image_reference_pattern)

- name: Refuse a wheelhouse without wheels
  ansible.builtin.fail:
    msg: "{{ image_wheelhouse | gpuhold.k8s.local_path }} holds no wheel. Run make wheelhouse, or unset image_wheelhouse."
  when: image_wheelhouse | length > 0 and image_wheels | length == 0

- name: Look for a builder
  ansible.builtin.command:
    argv: "{{ ['sh', '-c', 'for name; do command -v \"$name\"; done; true', 'sh'] + image_wanted_tools }}"
  vars:
    image_wanted_tools: "{{ ['buildah', 'podman', 'docker'] if image_builder == 'auto' else [image_builder] }}"
  register: image_tools
  changed_when: false
  check_mode: false

- name: Refuse a control node without a builder
  ansible.builtin.fail:
    msg: Install {{ 'buildah, podman or docker' if image_builder == 'auto' else image_builder }} on the control node.
  when: image_tools.stdout_lines | length == 0

- name: Build the image
  when: not ansible_check_mode
  block:
    - name: Make a build folder
      ansible.builtin.tempfile:
        state: directory
        prefix: gpuhold-image-
      register: image_folder
      changed_when: false

    # The copy module takes a tenth of a second for each file.
    - name: Gather the sources and wheels # noqa: command-instead-of-module
      ansible.builtin.shell: |
        set -e
        mkdir -p context/wheelhouse
        tar -c -f sources.tar -C {{ image_collection | quote }} --exclude __pycache__ {{ image_sources | join(' ') }}
        tar -x -f sources.tar -C context
        for wheel in {{ image_wheels | map('quote') | join(' ') }}; do cp "$wheel" context/wheelhouse; done
      args:
        chdir: "{{ image_folder.path }}"
      changed_when: false

    - name: Read the ID of an earlier build
      ansible.builtin.command:
        argv: "{{ image_id_command + [image_reference] }}"
      register: image_before
      changed_when: false
      failed_when: false

    - name: Run the builder
      ansible.builtin.command:
        argv: >-
          {{ [image_tool, 'build', '--file=Containerfile', '--tag=' ~ image_reference]
             + (['--layers'] if image_tool == 'buildah' else [])
             + (['--build-arg=BASE_IMAGE=' ~ image_base | trim] if image_base else [])
             + image_build_args + ['.'] }}
        chdir: "{{ image_folder.path }}/context"
      changed_when: false

    - name: Compare the new image with the earlier one
      ansible.builtin.command:
        argv: "{{ image_id_command + [image_reference] }}"
      register: image_after
      changed_when: image_after.stdout != image_before.stdout

    - name: Say that a reused tag upgrades nothing
      ansible.builtin.debug:
        msg: >-
          {{ image_reference }} now names another image. Pods that already run under that name keep the old one:
          to upgrade, give binder_image a new tag.
      when: image_before.rc == 0 and image_after.stdout != image_before.stdout

    - name: Push the image
      ansible.builtin.command:
        argv: "{{ [image_tool, 'push'] + image_push_args + [image_reference] }}"
      # The arguments may hold a password.
      no_log: true
      register: image_push
      changed_when: image_after.stdout != image_before.stdout
      failed_when: false
      when: image_delivery == 'push'

    - name: Report a failed push
      ansible.builtin.fail:
        msg: >-
          {{ image_tool }} could not push {{ image_reference }}. Check the name, and log in with {{ image_tool }} login.
          {{ image_push.stderr_lines[-3:] | join(' ') }}
      when: image_push.rc | default(0) != 0

    - name: Write an archive for the hosts
      ansible.builtin.command:
        argv: >-
          {{ ['buildah', 'push', image_reference, 'docker-archive:' ~ image_archive ~ ':' ~ image_reference]
             if image_tool == 'buildah' else [image_tool, 'save', '--output', image_archive, image_reference] }}
      changed_when: false
      when: image_delivery == 'import'
