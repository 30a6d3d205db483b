---
# The label and the annotation are all it takes: the GPU limits and the node come from the claim.
apiVersion: v1
kind: Pod
metadata:
  name: notebook
  labels:
    gpu.cozystack.io/claim-reference: "true"
  annotations:
    gpu.cozystack.io/claims: train
spec:
  containers:
    - name: notebook
      image: busybox:1.37
      command: [sleep, infinity]
