---
# Needs KubeVirt. A plain VM: it draws on the namespace's reservation if there is one, and otherwise runs on demand.
apiVersion: kubevirt.io/v1
kind: VirtualMachine
metadata:
  name: desktop
spec:
  runStrategy: Always
  template:
    spec:
      domain:
        resources:
          requests:
            memory: 8Gi
        devices:
          gpus:
            - name: gpu
              deviceName: nvidia.com/AD102GL_L40S
          disks:
            - name: root
              disk:
                bus: virtio
      volumes:
        - name: root
          containerDisk:
            # Put your own disk image here.
            image: registry.example.com/guest:latest
