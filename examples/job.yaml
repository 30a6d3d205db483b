---
# Each pod of this Job gets a claim of its own, which is held, and billed, only while that pod lasts.
apiVersion: batch/v1
kind: Job
metadata:
  name: evaluate
spec:
  template:
    metadata:
      labels:
        gpu.cozystack.io/claim-reference: "true"
      annotations:
        gpu.cozystack.io/claims: '[{"claimTemplate": {"className": "l40s", "count": 1}}]'
    spec:
      restartPolicy: Never
      containers:
        - name: evaluate
          image: busybox:1.37
          command: [sleep, "60"]
