---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: inference
spec:
  # A claim serves one pod at a time, so the old pod must end before the new one can start.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app: inference
  template:
    metadata:
      labels:
        app: inference
        gpu.cozystack.io/claim-reference: "true"
      annotations:
        gpu.cozystack.io/claims: train
    spec:
      containers:
        - name: server
          image: busybox:1.37
          command: [sleep, infinity]
