---
# For the administrator: the namespaces labelled team=research may hold this much together.
apiVersion: gpu.cozystack.io/v1alpha1
kind: GPUBudget
metadata:
  name: research
spec:
  namespaceSelector:
    matchLabels:
      team: research
  limits:
    l40s: 4
    total: 8
