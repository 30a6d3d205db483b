---
# One worker on each node of the reservation team. All its GPUs are held before the Job exists, so it never starts by half
# for lack of them, as long as the namespace's other pods leave it room.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  template:
    metadata:
      labels:
        app: train
        # Optional. With it, a pod is refused if the reservation is missing, and never runs on demand.
        gpu.cozystack.io/reservation: team
    spec:
      restartPolicy: Never
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app: train
      containers:
        - name: worker
          image: busybox:1.37
          command: [sleep, "60"]
          resources:
            limits:
              nvidia.com/AD102GL_L40S: 2
