---
- name: Look for kubelet's containerd
  ansible.builtin.stat:
    path: "{{ item.path }}"
    get_checksum: false
    get_mime: false
    get_attributes: false
  loop: "{{ [] if image_ctr else image_runtimes }}"
  loop_control:
    label: "{{ item.path }}"
  register: image_sockets

- name: Refuse a host without containerd
  ansible.builtin.fail:
    msg: >-
      No containerd was found on {{ inventory_hostname }}. List the cluster's nodes in the group gpu_hosts,
      set image_ctr to the command that reaches it, or push the image to a registry instead.
  when: image_found_ctr | length == 0

- name: List the host's images
  ansible.builtin.command:
    argv: "{{ image_ctr_images + ['list'] }}"
  register: image_listing
  changed_when: false

- name: Import the image unless the name already means it
  vars:
    # containerd lists each image under its ID too. The columns are name, type and digest.
    image_digests: "{{ dict(image_listing.stdout | regex_findall('(?m)^(\\S+) +\\S+ +(\\S+)')) }}"
  when: image_id not in image_digests or image_digests.get(image_reference) != image_digests[image_id]
  block:
    - name: Make a folder for the archive
      ansible.builtin.tempfile:
        state: directory
        prefix: gpuhold-image-
      register: image_host_folder
      changed_when: false

    - name: Send the archive
      ansible.builtin.copy:
        src: "{{ image_archive }}"
        dest: "{{ image_host_folder.path }}/image.tar"
        mode: "0600"
      changed_when: false

    - name: Load it into containerd
      ansible.builtin.command:
        argv: "{{ image_ctr_images + ['import', image_host_folder.path ~ '/image.tar'] }}"
      changed_when: true

    # Nothing could pull it again after kubelet's garbage collection.
    - name: Pin it
      ansible.builtin.command:
        argv: "{{ image_ctr_images + ['label', image_reference, 'io.cri-containerd.pinned=pinned'] }}"
      changed_when: true

  always:
    - name: Remove the archive
      ansible.builtin.file:
        path: "{{ image_host_folder.path }}"
        state: absent
      changed_when: false
      when: image_host_folder.path is defined
