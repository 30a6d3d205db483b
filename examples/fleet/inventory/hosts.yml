---
# A group for each cluster. Both clusters have a Node gpu-1, so the hosts have longer names.
gpu_hosts:
  children:
    prod:
      hosts:
        gpu-1.prod.example.com:
        gpu-2.prod.example.com:
    stage:
      hosts:
        gpu-1.stage.example.com:
