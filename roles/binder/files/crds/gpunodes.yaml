---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gpunodes.gpu.cozystack.io
  labels:
    app.kubernetes.io/part-of: gpuhold
spec:
  group: gpu.cozystack.io
  scope: Cluster
  names:
    kind: GPUNode
    listKind: GPUNodeList
    plural: gpunodes
    singular: gpunode
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Model, type: string, jsonPath: ".status.devices[0].model", description: The first GPU's model.}
        - {name: Resources, type: string, jsonPath: .status.resourceNames}
        - {name: Lost, type: string, jsonPath: '.status.conditions[?(@.type=="LostCapacity")].status'}
        - {name: Conflict, type: string, jsonPath: '.status.conditions[?(@.type=="ResourceNameConflict")].status'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: The GPUs of the Node of the same name, and who uses them.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            status:
              description: The host writes devices, resourceNames, offers, degraded and heartbeat. The binder writes conditions, expected and cardsByResource.
              type: object
              properties:
                devices:
                  description: The GPU functions, sorted by address.
                  type: array
                  items:
                    type: object
                    required: [pciAddress]
                    properties:
                      pciAddress: {type: string, description: "The PCI address, such as 0000:41:00.0."}
                      vendor: {type: string, description: Who makes it.}
                      model: {type: string, description: "The card's model, or its vendor and device IDs."}
                      function:
                        description: A plain card (whole), a card with SR-IOV turned on (pf) or one of its functions (vf).
                        type: string
                        enum: [whole, pf, vf]
                      vfs: {type: integer, minimum: 0, description: How many virtual functions a pf has.}
                      profile: {type: string, description: The vGPU type.}
                      driver: {type: string, description: The kernel driver.}
                      numaNode: {type: integer, description: The NUMA node.}
                      iommuGroup: {type: integer, description: The IOMMU group.}
                      resourceName: {type: string, description: The extended resource that kubelet offers it as.}
                      healthy: {type: boolean, description: Absent when no device plugin offers the function.}
                      allocatable: {type: integer, minimum: 0, description: How many plugin devices are on the function.}
                      usedBy:
                        description: A live pod that holds the function.
                        type: object
                        properties:
                          namespace: {type: string, description: The pod's namespace.}
                          pod: {type: string, description: The pod's name.}
                resourceNames:
                  description: The extended resources whose devices are GPUs, sorted.
                  type: array
                  items: {type: string}
                offers:
                  description: What one unit of each resource is. A resource that mixes different hardware has an entry for each sort.
                  type: array
                  items:
                    type: object
                    required: [resourceName]
                    properties:
                      resourceName: {type: string, description: The extended resource.}
                      model: {type: string, minLength: 1, maxLength: 256, description: "The driver's product name where there is one, else the card's model."}
                      unit:
                        description: What one unit is.
                        type: string
                        enum: [card, vgpu, mig, partition, slice]
                      perCard: {type: integer, minimum: 1, description: How many units one card gives.}
                      memory:
                        description: The GPU memory of one unit, such as 48Gi.
                        x-kubernetes-int-or-string: true
                        anyOf: [{type: integer}, {type: string}]
                        pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                        minimum: 0
                      cards: {type: integer, minimum: 1, description: "For units whose IDs name no card, how many cards perCard was worked out from."}
                      aliases:
                        description: Other names of the same model, such as the one that an earlier reading gave.
                        type: array
                        items: {type: string}
                degraded:
                  description: Resources with cards that are gone although kubelet offered them.
                  type: array
                  items:
                    type: object
                    required: [resourceName, usable]
                    properties:
                      resourceName: {type: string, description: The extended resource.}
                      usable: {type: integer, minimum: 0, description: How many of its devices still work.}
                      missing:
                        description: The device IDs that do not, or the addresses of the lost cards where IDs name no card.
                        type: array
                        items: {type: string}
                      usedBy:
                        description: The live pods that hold one of those devices.
                        type: array
                        items:
                          type: object
                          properties:
                            namespace: {type: string, description: The pod's namespace.}
                            pod: {type: string, description: The pod's name.}
                heartbeat:
                  description: The agent's sign of life. Absent where no agent has sent one.
                  type: object
                  required: [renewTime, durationSeconds]
                  properties:
                    renewTime: {type: string, format: date-time, description: "When the agent last renewed it, by the API server's clock."}
                    durationSeconds: {type: integer, format: int32, minimum: 1, description: How long after that the agent counts as silent.}
                cardsByResource:
                  description: >-
                    The cards that each resource name was last seen on. A former name stays until nothing on the node uses it,
                    and its units count against the name that those cards have now.
                  type: array
                  items:
                    type: object
                    required: [resourceName, pciAddresses]
                    properties:
                      resourceName: {type: string, description: The extended resource.}
                      perCard: {type: integer, description: How many of its units one card gave.}
                      pciAddresses:
                        description: The GPU functions.
                        type: array
                        items: {type: string}
                expected:
                  description: By resource name, the units that were held when a loss began.
                  type: object
                  additionalProperties: {type: integer}
                conditions:
                  description: LostCapacity and ResourceNameConflict.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status, reason, lastTransitionTime]
                    properties:
                      type: {type: string, description: What the condition is about.}
                      status: {type: string, enum: ["True", "False", Unknown], description: Whether it applies.}
                      reason: {type: string, description: "The cause, as one word for programs."}
                      message: {type: string, description: "The cause, as a sentence for people."}
                      lastTransitionTime: {type: string, format: date-time, description: When the status last changed.}
