---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gpusettings.gpu.cozystack.io
  labels:
    app.kubernetes.io/part-of: gpuhold
spec:
  group: gpu.cozystack.io
  scope: Cluster
  names:
    kind: GPUSettings
    listKind: GPUSettingsList
    plural: gpusettings
    singular: gpusetting
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Raw-Requests, type: string, jsonPath: .spec.rawResourceNames}
        - {name: Resources, type: string, jsonPath: .spec.resourceNames}
        - {name: Term, type: string, jsonPath: .spec.term, priority: 1}
      schema:
        openAPIV3Schema:
          description: What the admission policies read. The binder writes it from its flags and the cluster.
          type: object
          x-kubernetes-validations:
            - rule: self.metadata.name == 'cluster'
              message: there is one GPUSettings, and its name is cluster
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: The settings. An edit is undone; change the binder's flags instead.
              type: object
              properties:
                rawResourceNames:
                  description: What becomes of pods and VMs that ask for GPUs without a claim or a reservation.
                  type: string
                  enum: [allowed, forbidden, on-demand]
                resourceNames: {type: string, description: "The GPU resource names, sorted and comma-separated."}
                term: {type: string, description: The field manager under which the binder's leader may write.}
                sharesTerm: {type: string, description: Equals term while the leader publishes shares on Nodes.}
                enabled: {type: string, description: "Is false while the binder runs with --enable-gpu=false, and otherwise absent."}
