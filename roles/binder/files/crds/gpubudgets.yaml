---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gpubudgets.gpu.cozystack.io
  labels:
    app.kubernetes.io/part-of: gpuhold
spec:
  group: gpu.cozystack.io
  scope: Cluster
  names:
    kind: GPUBudget
    listKind: GPUBudgetList
    plural: gpubudgets
    singular: gpubudget
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Limits, type: string, jsonPath: .spec.limits}
        - {name: Used, type: string, jsonPath: .status.used}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Caps the units and the time that some namespaces may have. Lowering its limits evicts nothing.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: Who is capped, and at what.
              type: object
              required: [namespaceSelector]
              properties:
                namespaceSelector:
                  description: The namespaces, by label. {} selects all.
                  type: object
                  x-kubernetes-map-type: atomic
                  properties:
                    matchLabels:
                      description: Labels that a namespace must have.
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
                limits:
                  description: The most units, by class name or as total for all classes.
                  type: object
                  minProperties: 1
                  maxProperties: 256
                  additionalProperties: {type: integer, minimum: 0}
                  x-kubernetes-validations:
                    - rule: self.all(key, key.matches('^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$'))
                      message: each key must be a class's name in lower case, or total
                scope:
                  description: Whether the namespaces share the limits and hours, which is the default, or each has them for itself.
                  type: string
                  enum: [Shared, PerNamespace]
                gpuHours:
                  description: The most units times hours, of all classes together.
                  type: object
                  required: [limit]
                  properties:
                    limit: {type: integer, format: int32, minimum: 0, description: Whole GPU-hours.}
                    period: {type: string, enum: [Month, Total], description: "Month, the default, starts afresh with each month in UTC."}
                maxDuration:
                  description: The longest hold. An order without an end gets this one.
                  type: string
                  maxLength: 32
                  x-kubernetes-validations:
                    - rule: self.matches('^([0-9]{1,9}([.][0-9]{1,9})?[smhdw]){1,5}$')
                      message: must be a duration like 90s, 30m, 1.5h, 3d or 2w, in lower case and without spaces; m is minutes, so write months in days
                maxAdvance:
                  description: How long after its order a reservation may start, up to a year. Without it in any budget, none may start later.
                  type: string
                  maxLength: 32
                  x-kubernetes-validations:
                    - rule: self.matches('^([0-9]{1,9}([.][0-9]{1,9})?[smhdw]){1,5}$')
                      message: must be a duration like 90s, 30m, 1.5h, 3d or 2w, in lower case and without spaces; m is minutes, so write months in days
                priority:
                  description: Orders with a higher one are served first. Of several budgets the highest counts, and without any it is 0.
                  type: integer
                  minimum: -1000000
                  maximum: 1000000
                suspended:
                  description: Allows no order and no new start.
                  type: boolean
                onExhausted:
                  description: What becomes of holds when it is suspended or out of hours. With Block, the default, they stay.
                  type: string
                  enum: [Block, Expire]
            status:
              description: What the binder counts.
              type: object
              properties:
                used:
                  description: The units of Bound, Attached and Lost claims, under the keys of limits. For PerNamespace, the most in any one.
                  type: object
                  additionalProperties: {type: integer}
                hours:
                  description: The use in the period of gpuHours. Only for a Shared budget.
                  type: object
                  required: [unitSeconds, asOf, runningUnits]
                  properties:
                    unitSeconds: {type: integer, format: int64, description: Units times seconds. 3600 are a GPU-hour.}
                    asOf: {type: string, format: date-time, description: The time of that count.}
                    runningUnits: {type: integer, description: What each later second adds.}
                exhausted: {type: boolean, description: Whether those hours are used up.}
