---
# Needs KubeVirt. The VM lists no GPUs of its own: it gets one for each unit of the claim, at every start.
apiVersion: kubevirt.io/v1
kind: VirtualMachine
metadata:
  name: workstation
spec:
  runStrategy: Always
  template:
    metadata:
      labels:
        gpu.cozystack.io/claim-reference: "true"
      annotations:
        gpu.cozystack.io/claims: train
    spec:
      domain:
        resources:
          requests:
            memory: 8Gi
        devices:
          disks:
            - name: root
              disk:
                bus: virtio
      volumes:
        - name: root
          containerDisk:
            # Put your own disk image here.
            image: registry.example.com/guest:latest
