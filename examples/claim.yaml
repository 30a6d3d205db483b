---
# Two GPUs on one node, held until this claim is deleted. The pod, the Deployment and the VM use it, one at a time.
apiVersion: gpu.cozystack.io/v1alpha1
kind: GPUClaim
metadata:
  name: train
spec:
  className: l40s
  count: 2
