---
# A claim to keep in Git. It gives up its GPUs only when someone deletes it on purpose.
apiVersion: gpu.cozystack.io/v1alpha1
kind: GPUClaim
metadata:
  name: inference
  annotations:
    # Queue when the class is missing or full, instead of failing the whole sync.
    gpu.cozystack.io/wait: "true"
    # Keep the hold when this file or its application is removed.
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  className: l40s
  count: 1
