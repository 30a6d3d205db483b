---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gpureservations.gpu.cozystack.io
  labels:
    app.kubernetes.io/part-of: gpuhold
spec:
  group: gpu.cozystack.io
  scope: Namespaced
  names:
    kind: GPUReservation
    listKind: GPUReservationList
    plural: gpureservations
    singular: gpureservation
    categories: [gpuhold]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
        scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas}
      additionalPrinterColumns:
        - {name: Class, type: string, jsonPath: .spec.className}
        - {name: Count, type: integer, jsonPath: .spec.count}
        - {name: Replicas, type: integer, jsonPath: .spec.replicas}
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Held, type: integer, jsonPath: .status.heldUnits}
        - {name: Used, type: integer, jsonPath: .status.usedUnits}
        - {name: Waiting, type: string, jsonPath: '.status.conditions[?(@.type=="Waiting")].reason'}
        - {name: Starts, type: string, jsonPath: .spec.startAt, priority: 1}
        - {name: Expires, type: string, jsonPath: .status.expiresAt, priority: 1}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: GPUs on any number of nodes, held for the unmodified pods and VMs of one namespace.
          type: object
          required: [spec]
          x-kubernetes-validations:
            - rule: self.metadata.name.matches('^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$')
              message: the name must be at most 63 lower-case letters, digits and dashes, without dots
            - rule: self.metadata.name != 'none'
              message: in a pod's label, the name 'none' stands for no reservation; choose another
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: The order. Its className, count, nodeSelector and startAt are immutable.
              type: object
              required: [className]
              x-kubernetes-validations:
                - rule: >-
                    self.className == oldSelf.className && self.count == oldSelf.count
                    && has(self.nodeSelector) == has(oldSelf.nodeSelector)
                    && (!has(self.nodeSelector) || self.nodeSelector == oldSelf.nodeSelector)
                  message: className, count and nodeSelector are immutable; create another reservation
                - rule: has(self.startAt) == has(oldSelf.startAt) && (!has(self.startAt) || self.startAt == oldSelf.startAt)
                  message: startAt is immutable; create another reservation
                - rule: "!has(self.startAt) || has(self.endAt) || has(self.duration)"
                  message: a reservation with startAt needs endAt or duration
                - rule: "!has(self.startAt) || !has(self.endAt) || self.startAt < self.endAt"
                  message: endAt must be later than startAt
              properties:
                className:
                  description: The GPUClass to order from.
                  type: string
                  maxLength: 63
                  x-kubernetes-validations:
                    - rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                      message: must be a class's name in lower case, as 'kubectl get gpuclasses' shows it
                count:
                  description: The units of one block, which are kept together on one node. No pod can ask for more.
                  type: integer
                  format: int32
                  minimum: 1
                  maximum: 1024
                  default: 1
                nodeSelector:
                  description: Labels that narrow the class's nodes, say to where the tenant's disks are.
                  type: object
                  maxProperties: 32
                  additionalProperties:
                    type: string
                    maxLength: 63
                    pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                replicas:
                  description: How many blocks to hold. New ones are held and billed only once they all fit.
                  type: integer
                  format: int32
                  minimum: 0
                  maximum: 4096
                  default: 1
                podSelector:
                  description: The pods that draw on it without naming it. By default, every pod of the namespace.
                  type: object
                  x-kubernetes-map-type: atomic
                  properties:
                    matchLabels:
                      description: Labels that a pod must have.
                      type: object
                      additionalProperties: {type: string}
                    matchExpressions:
                      description: Further conditions on its labels.
                      type: array
                      maxItems: 64
                      items:
                        type: object
                        required: [key, operator]
                        x-kubernetes-validations:
                          - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                            message: In and NotIn need values; Exists and DoesNotExist take none
                        properties:
                          key: {type: string, description: The label.}
                          operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist], description: The test.}
                          values: {type: array, items: {type: string}, description: For In and NotIn.}
                startAt:
                  description: A later start. Its GPUs are booked when it is ordered, and billed from then. It needs a budget with maxAdvance.
                  type: string
                  format: date-time
                  pattern: ^[2-8]\d{3}-\d\d-\d\dT\d\d:\d\d:[0-5]\d(\.\d{1,9})?(Z|[-+](0\d|1[0-4]):[0-5]\d)$
                endAt:
                  description: When it ends, such as 2030-01-31T18:00:00Z. Of endAt, duration and idleTimeout, the earliest wins.
                  type: string
                  format: date-time
                  pattern: ^[2-8]\d{3}-\d\d-\d\dT\d\d:\d\d:[0-5]\d(\.\d{1,9})?(Z|[-+](0\d|1[0-4]):[0-5]\d)$
                duration:
                  description: How long it lasts from its start.
                  type: string
                  maxLength: 32
                  x-kubernetes-validations:
                    - rule: self.matches('^([0-9]{1,9}([.][0-9]{1,9})?[smhdw]){1,5}$')
                      message: must be a duration like 90s, 30m, 1.5h, 3d or 2w, in lower case and without spaces; m is minutes, so write months in days
                idleTimeout:
                  description: It ends once nothing has run on it for this long.
                  type: string
                  maxLength: 32
                  x-kubernetes-validations:
                    - rule: self.matches('^([0-9]{1,9}([.][0-9]{1,9})?[smhdw]){1,5}$')
                      message: must be a duration like 90s, 30m, 1.5h, 3d or 2w, in lower case and without spaces; m is minutes, so write months in days
            status:
              description: What it holds. Only the binder writes it.
              type: object
              properties:
                phase:
                  description: Only Active holds units and is billed. Expired is final.
                  type: string
                  enum: [Pending, Scheduled, Active, Expired]
                replicas: {type: integer, description: The blocks that are held and open to new pods.}
                heldUnits: {type: integer, description: "The units that are held and billed, also in blocks that are leaving."}
                usedUnits: {type: integer, description: The units that its pods have. This may lag by seconds.}
                expiresAt: {type: string, format: date-time, description: "When it ends, as things stand."}
                grantedUntil: {type: string, format: date-time, description: The end that the binder has granted. An extension has effect only once it shows here.}
                idleSince: {type: string, format: date-time, description: "Since when nothing has run on it, if it has an idleTimeout."}
                startedAt: {type: string, format: date-time, description: "From when its duration counts: its startAt, or its first bind."}
                writtenFor: {type: string, description: "The namespace and UID of the object that got this status. If they are another's, it was restored from a backup."}
                orderedAt: {type: string, format: date-time, description: "Since when it has stood in line, if it was restored while it waited."}
                restoredAt: {type: string, format: date-time, description: "When it was restored from a backup, if it was."}
                endedAt: {type: string, format: date-time, description: When it expired.}
                bookedNodes:
                  description: Where its blocks are booked, while it is Scheduled.
                  type: array
                  items:
                    type: object
                    required: [nodeName, blocks]
                    properties:
                      nodeName: {type: string, description: The node.}
                      blocks: {type: integer, description: How many blocks.}
                earmarks:
                  description: The units that are kept for it, as they come free, while it waits. They are not billed.
                  type: array
                  items:
                    type: object
                    required: [nodeName, units]
                    properties:
                      nodeName: {type: string, description: The node.}
                      units: {type: integer, description: How many it needs there.}
                grantedBatches: {type: integer, description: How many orders of new blocks have been granted.}
                observedGeneration: {type: integer, description: The generation that the phase and conditions are about.}
                conditions:
                  description: Ready, and Waiting while something is in the way.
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
