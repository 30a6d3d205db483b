---
# Two nodes' worth of GPUs for this namespace, and a Deployment that knows nothing of gpuhold.
apiVersion: gpu.cozystack.io/v1alpha1
kind: GPUReservation
metadata:
  name: team
spec:
  className: l40s
  count: 4 # units kept together on one node
  replicas: 2 # such blocks
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: serve
spec:
  # Fewer than the reservation holds, which leaves room for a rolling update and for the other examples.
  replicas: 2
  selector:
    matchLabels:
      app: serve
  template:
    metadata:
      labels:
        app: serve
    spec:
      containers:
        - name: server
          image: busybox:1.37
          command: [sleep, infinity]
          resources:
            limits:
              nvidia.com/AD102GL_L40S: 1
