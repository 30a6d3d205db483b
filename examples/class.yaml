---
# For the administrator: one offer. Its units are what the device plugin reports under this resource name.
apiVersion: gpu.cozystack.io/v1alpha1
kind: GPUClass
metadata:
  name: l40s
spec:
  vendor: nvidia
  model: L40S
  displayName: NVIDIA L40S, 48 GB
  memory: 48Gi
  # Once the hosts are onboarded, this keeps other cards that come under the same resource name out of the class.
  # hardware: {model: L40S, unit: card}
  # Cards on vfio-pci, as VMs need them. For cards on the vendor's driver, use container and nvidia.com/gpu.
  mode: passthrough
  source:
    devicePlugin:
      resourceName: nvidia.com/AD102GL_L40S
