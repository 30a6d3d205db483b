---
passthrough_gpus: []
passthrough_state: present
passthrough_ask_kubelet: true
