---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gpuclasses.gpu.cozystack.io
  labels:
    app.kubernetes.io/part-of: gpuhold
spec:
  group: gpu.cozystack.io
  scope: Cluster
  names:
    kind: GPUClass
    listKind: GPUClassList
    plural: gpuclasses
    singular: gpuclass
    categories: [gpuhold]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Vendor, type: string, jsonPath: .spec.vendor}
        - {name: Model, type: string, jsonPath: .spec.model}
        - {name: Mode, type: string, jsonPath: .spec.mode}
        - {name: Profile, type: string, jsonPath: .spec.profile, priority: 1}
        - {name: Resource, type: string, jsonPath: .spec.source.devicePlugin.resourceName, priority: 1}
        - {name: Free, type: integer, jsonPath: .status.free}
        - {name: Max-Per-Node, type: integer, jsonPath: .status.maxFreePerNode}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A kind of GPU that tenants can order with a GPUClaim.
          type: object
          required: [spec]
          x-kubernetes-validations:
            - rule: self.metadata.name.matches('^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$')
              message: the name must be at most 63 lower-case letters, digits and dashes, without dots
            - rule: self.metadata.name != 'total'
              message: the name 'total' stands for all classes in a budget; choose another
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: The offer.
              type: object
              required: [vendor, model, mode, source]
              x-kubernetes-validations:
                - rule: self.mode != 'vgpu' || has(self.profile)
                  message: mode vgpu needs a profile, such as L40S-24Q
                - rule: self.mode == 'vgpu' || !has(self.profile)
                  message: only mode vgpu takes a profile; remove it
              properties:
                vendor:
                  description: Who makes the GPU, such as nvidia. Immutable.
                  type: string
                  minLength: 1
                  maxLength: 63
                  x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: vendor is immutable; create another class
                model:
                  description: The card, such as L40S. Immutable.
                  type: string
                  minLength: 1
                  maxLength: 63
                  x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: model is immutable; create another class
                profile:
                  description: The vGPU type, for mode vgpu only. Immutable.
                  type: string
                  minLength: 1
                  maxLength: 63
                  x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: profile is immutable; create another class
                mode:
                  description: >-
                    How a unit is handed over: a whole card for a VM (passthrough), a slice for a VM (vgpu),
                    or a device for a pod (container). Immutable.
                  type: string
                  enum: [passthrough, vgpu, container]
                  x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: mode is immutable; create another class
                displayName:
                  description: A name to show to tenants.
                  type: string
                  maxLength: 256
                memory:
                  description: The GPU memory of one unit, such as 48Gi.
                  x-kubernetes-int-or-string: true
                  anyOf: [{type: integer}, {type: string}]
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                  minimum: 0
                hardware:
                  description: >-
                    What one unit must be. Only nodes whose GPUNode reports the same in status.offers serve the class.
                    Fields that are left out are not compared.
                  type: object
                  properties:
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
                maxCount:
                  description: The most units that one claim or one consumer may take. Unset, 1 for vgpu and otherwise no limit.
                  type: integer
                  format: int32
                  minimum: 1
                onCordon:
                  description: Whether an idle hold leaves a cordoned node (Move) or remains there (Stay).
                  type: string
                  enum: [Move, Stay]
                  default: Move
                placement:
                  description: Whether new holds fill the fullest node that fits (Pack) or the emptiest (Spread).
                  type: string
                  enum: [Pack, Spread]
                  default: Pack
                nodeSelector:
                  description: Labels that a node needs to serve this class.
                  type: object
                  maxProperties: 32
                  additionalProperties:
                    type: string
                    maxLength: 63
                    pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                tolerations:
                  description: Taints that a serving node may have. Consumers' pods get these tolerations.
                  type: array
                  maxItems: 32
                  items:
                    type: object
                    x-kubernetes-validations:
                      - rule: "!has(self.operator) || self.operator != 'Exists' || !has(self.value) || self.value == ''"
                        message: operator Exists takes no value; remove it or use Equal
                      - rule: (has(self.key) && self.key != '') || (has(self.operator) && self.operator == 'Exists')
                        message: a toleration without a key needs operator Exists
                    properties:
                      key: {type: string, maxLength: 317, description: The taint's key. Empty matches every key.}
                      operator: {type: string, enum: [Exists, Equal], description: Equal unless set.}
                      value: {type: string, maxLength: 63, description: "The taint's value, for Equal."}
                      effect:
                        description: The taint's effect. Empty matches every effect.
                        type: string
                        enum: ["", NoSchedule, PreferNoSchedule, NoExecute]
                default:
                  description: In on-demand mode, the class of a pod that several classes of its resource could serve.
                  type: boolean
                price:
                  description: What one unit costs. A hold keeps the price of its start, or of its usage period's.
                  type: object
                  required: [currency, perHour]
                  properties:
                    currency:
                      description: A currency code.
                      type: string
                      maxLength: 8
                      x-kubernetes-validations:
                        - rule: self.matches('^[A-Z]{3}$')
                          message: must be three capital letters, like EUR
                    perHour:
                      description: For claims and reservations.
                      type: string
                      maxLength: 32
                      x-kubernetes-validations:
                        - rule: self.matches('^[0-9]{1,12}([.][0-9]{1,9})?$')
                          message: must be a quoted decimal with a point, like "2.49"
                    onDemandPerHour:
                      description: For on-demand pods and claimTemplates. By default perHour.
                      type: string
                      maxLength: 32
                      x-kubernetes-validations:
                        - rule: self.matches('^[0-9]{1,12}([.][0-9]{1,9})?$')
                          message: must be a quoted decimal with a point, like "2.49"
                    spotPerHour:
                      description: For spot pods. By default perHour.
                      type: string
                      maxLength: 32
                      x-kubernetes-validations:
                        - rule: self.matches('^[0-9]{1,12}([.][0-9]{1,9})?$')
                          message: must be a quoted decimal with a point, like "2.49"
                spot:
                  description: In on-demand mode, pods with the PriorityClass gpuhold-spot may run on idle units, held or not.
                  type: boolean
                earmarkAfter:
                  description: The first order in line that has waited this long collects units as they come free.
                  type: string
                  maxLength: 32
                  x-kubernetes-validations:
                    - rule: self.matches('^([0-9]{1,9}([.][0-9]{1,9})?[smhdw]){1,5}$')
                      message: must be a duration like 90s, 30m, 1.5h, 3d or 2w, in lower case and without spaces; m is minutes, so write months in days
                makeRoom:
                  description: Idle claims are moved to other nodes if that lets an order fit. Only with onCordon Move.
                  type: boolean
                runtimeClassName:
                  description: The RuntimeClass given to ordinary consumer pods that set none.
                  type: string
                  maxLength: 253
                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                source:
                  description: Where the units come from.
                  type: object
                  required: [devicePlugin]
                  properties:
                    devicePlugin:
                      description: A device plugin that offers them to kubelet.
                      type: object
                      required: [resourceName]
                      properties:
                        resourceName:
                          description: The plugin's extended resource, such as nvidia.com/gpu. It may change while claims are held.
                          type: string
                          maxLength: 317
                          x-kubernetes-validations:
                            - rule: >-
                                self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?/[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                                && !self.contains('kubernetes.io/') && !self.startsWith('requests.')
                              message: must be an extended resource name as the Node's allocatable shows it, such as nvidia.com/gpu
                            - rule: "!self.startsWith('gpuhold.')"
                              message: this is a share, which only counts GPUs; name the device plugin's resource, such as nvidia.com/gpu
            status:
              description: What the binder sees.
              type: object
              properties:
                free: {type: integer, description: Free units on all serving nodes.}
                maxFreePerNode: {type: integer, description: "Free units on the best node: the largest order that fits."}
                resourceName: {type: string, description: The resource name that the binder last saw in the spec.}
                formerResourceNames:
                  description: Earlier resource names that a hold or a pod still uses. Those units count against the class.
                  type: array
                  items: {type: string}
                queue:
                  description: The first 100 orders that wait for units, in their order and without their names.
                  type: array
                  items:
                    type: object
                    required: [since, units]
                    properties:
                      since: {type: string, format: date-time, description: When it joined the line.}
                      units: {type: integer, description: How many units it waits for.}
                      priority: {type: integer, description: That of its budgets.}
                      lost: {type: boolean, description: "Whether it has lost its units, and so goes before new orders."}
                      earmarks: {type: boolean, description: Whether units are kept for it.}
                conditions:
                  description: LostCapacity, ResourceNameConflict, ResourceNameNotPermitted and MixedHardware.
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
