---
image_name: "{{ binder_image | default('') }}"
image_delivery: "{{ 'import' if image_reference.startswith('localhost/') else 'push' }}"
image_builder: auto
image_base: ""
image_wheelhouse: ""
image_build_args: []
image_push_args: []
image_ctr: []
