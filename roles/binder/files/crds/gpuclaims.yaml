---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gpuclaims.gpu.cozystack.io
  labels:
    app.kubernetes.io/part-of: gpuhold
spec:
  group: gpu.cozystack.io
  scope: Namespaced
  names:
    kind: GPUClaim
    listKind: GPUClaimList
    plural: gpuclaims
    singular: gpuclaim
    categories: [gpuhold]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      selectableFields:
        - jsonPath: .status.nodeName
      additionalPrinterColumns:
        - {name: Class, type: string, jsonPath: .spec.className}
        - {name: Count, type: integer, jsonPath: .spec.count}
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Node, type: string, jsonPath: .status.nodeName}
        - {name: Waiting, type: string, jsonPath: '.status.conditions[?(@.type=="Waiting")].reason'}
        - {name: VMI, type: string, jsonPath: .status.attachedTo.vmi, priority: 1}
        - {name: Pod, type: string, jsonPath: .status.attachedTo.pod, priority: 1}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Expires, type: string, jsonPath: .status.expiresAt, priority: 1}
      schema:
        openAPIV3Schema:
          description: An order for GPUs, which are held on one node, running or not, until the claim ends or is deleted.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: The order. Only endAt, duration and idleTimeout can be changed.
              type: object
              required: [className]
              x-kubernetes-validations:
                - rule: >-
                    self.className == oldSelf.className && self.count == oldSelf.count
                    && has(self.nodeSelector) == has(oldSelf.nodeSelector)
                    && (!has(self.nodeSelector) || self.nodeSelector == oldSelf.nodeSelector)
                  message: className, count and nodeSelector are immutable; create another claim
                - rule: (has(self.spot) && self.spot) == (has(oldSelf.spot) && oldSelf.spot)
                  message: spot is immutable
              properties:
                className:
                  description: The GPUClass to order from.
                  type: string
                  maxLength: 63
                  x-kubernetes-validations:
                    - rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                      message: must be a class's name in lower case, as 'kubectl get gpuclasses' shows it
                count:
                  description: How many units to hold, all on one node.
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
                spot:
                  description: Set by the binder on the template claim of a spot pod, which holds nothing.
                  type: boolean
                endAt:
                  description: When it ends, such as 2030-01-31T18:00:00Z. Of endAt, duration and idleTimeout, the earliest wins.
                  type: string
                  format: date-time
                  pattern: ^[2-8]\d{3}-\d\d-\d\dT\d\d:\d\d:[0-5]\d(\.\d{1,9})?(Z|[-+](0\d|1[0-4]):[0-5]\d)$
                duration:
                  description: How long it lasts from its first bind.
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
              description: The hold. Only the binder writes it.
              type: object
              properties:
                phase:
                  description: Bound and Attached hold units and accrue usage. Lost holds none but counts against budgets. Expired is final.
                  type: string
                  enum: [Pending, Bound, Attached, Lost, Expired]
                nodeName: {type: string, description: The node where the units are held.}
                resourceName: {type: string, description: The extended resource that is held there.}
                attachedTo:
                  description: The consumer that uses the claim.
                  type: object
                  properties:
                    vmi: {type: string, description: The name of a VirtualMachineInstance.}
                    pod: {type: string, description: The name of an ordinary pod.}
                    uid: {type: string, description: The consumer's UID.}
                    replacedPodUID:
                      description: A launcher that cannot start. The binder deletes it and then the VMI, so that a VM with runStrategy Once gets a new one.
                      type: string
                boundAt: {type: string, format: date-time, description: When the claim was last placed on a node.}
                heldSince: {type: string, format: date-time, description: When the unbroken hold began. A move keeps it.}
                heldUntil: {type: string, format: date-time, description: "When that hold ended, if it has."}
                holdNumber: {type: integer, description: "Counts this claim's holds, from 1."}
                recordedHold: {type: integer, description: The last holdNumber that is known to have its GPUUsageRecord.}
                expiresAt: {type: string, format: date-time, description: "When it ends, as things stand."}
                grantedUntil: {type: string, format: date-time, description: The end that the binder has granted. An extension has effect only once it shows here.}
                idleSince: {type: string, format: date-time, description: "Since when nothing has run on it, if it has an idleTimeout."}
                startedAt: {type: string, format: date-time, description: "Its first bind, once it has had more than one hold."}
                price:
                  description: The price of one unit for an hour.
                  type: object
                  required: [perHour, currency]
                  properties:
                    perHour: {type: string, description: As the class wrote it.}
                    currency: {type: string, description: Its currency.}
                writtenFor: {type: string, description: "The namespace and UID of the object that got this status. If they are another's, it was restored from a backup."}
                orderedAt: {type: string, format: date-time, description: "Since when it has stood in line, if it was restored while it waited."}
                exportedAt: {type: string, format: date-time, description: "When an imported status was read, until the binder has adopted it."}
                billedFrom: {type: string, format: date-time, description: "Where the hold's present usage period began, if it is not its first."}
                closedPeriod:
                  description: A period that has ended, until it is known to have its GPUUsageRecord.
                  type: object
                  required: [from, until]
                  properties:
                    from: {type: string, format: date-time, description: Its start.}
                    until: {type: string, format: date-time, description: Its end.}
                    price:
                      description: The price of one unit for an hour.
                      type: object
                      required: [perHour, currency]
                      properties:
                        perHour: {type: string, description: As the class wrote it.}
                        currency: {type: string, description: Its currency.}
                earmarks:
                  description: The units that are kept for it, as they come free, while it waits. They are not billed.
                  type: array
                  items:
                    type: object
                    required: [nodeName, units]
                    properties:
                      nodeName: {type: string, description: The node.}
                      units: {type: integer, description: How many it needs there.}
                      makingRoom: {type: boolean, description: Whether idle claims are being moved off the node for it.}
                runsAnywhere:
                  description: Set unless its last consumer had a node-bound volume or node constraints. Only then is it moved to make room.
                  type: boolean
                deletedInUse:
                  description: Set on a template claim or a block that was deleted while in use, so that its deletion does not end the bill.
                  type: boolean
                rejectedNodes:
                  description: Nodes where the scheduler or kubelet refused the consumer's pod. The claim avoids them for a while.
                  type: array
                  items:
                    type: object
                    required: [nodeName, until]
                    properties:
                      nodeName: {type: string, description: The node.}
                      reason: {type: string, description: Why it was refused.}
                      until: {type: string, format: date-time, description: When the node is tried again.}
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
