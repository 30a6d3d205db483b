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
          description: Caps the units that some namespaces may claim together. Lowering it evicts nothing.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: Who is capped, and at what.
              type: object
              required: [namespaceSelector, limits]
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
            status:
              description: What the binder counts.
              type: object
              properties:
                used:
                  description: The units of Bound, Attached and Lost claims, under the keys of limits.
                  type: object
                  additionalProperties: {type: integer}
