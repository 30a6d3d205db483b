---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gpuaccounts.gpu.cozystack.io
  labels:
    app.kubernetes.io/part-of: gpuhold
spec:
  group: gpu.cozystack.io
  scope: Namespaced
  names:
    kind: GPUAccount
    listKind: GPUAccountList
    plural: gpuaccounts
    singular: gpuaccount
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Units, type: string, jsonPath: .status.units}
        - {name: Running, type: integer, jsonPath: .status.total.runningUnits}
        - {name: As-Of, type: string, jsonPath: .status.total.asOf}
      schema:
        openAPIV3Schema:
          description: A namespace's limits, use and cost, for its viewers. Only the binder writes it.
          type: object
          x-kubernetes-validations:
            - rule: self.metadata.name == 'gpuhold'
              message: a namespace has one GPUAccount, and its name is gpuhold
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            status:
              description: It changes when a hold or a budget does, and when a month begins.
              type: object
              properties:
                budgets:
                  description: The GPUBudgets that bind the namespace, without what others have used of them.
                  type: array
                  items:
                    type: object
                    required: [name, scope]
                    properties:
                      name: {type: string, description: The budget.}
                      scope: {type: string, description: Shared or PerNamespace.}
                      limits: {type: object, additionalProperties: {type: integer}, description: "The most units, by class or total."}
                      full: {type: array, items: {type: string}, description: The keys of the limits that are reached.}
                      gpuHours:
                        description: The most GPU-hours.
                        type: object
                        required: [limit]
                        properties:
                          limit: {type: integer, description: Whole GPU-hours.}
                          period: {type: string, description: Month or Total.}
                      exhausted: {type: boolean, description: Whether the hours are used up.}
                      maxDuration: {type: string, description: The longest hold.}
                      maxAdvance: {type: string, description: How long after its order a reservation may start.}
                      priority: {type: integer, description: Orders with a higher one are served first.}
                      suspended: {type: boolean, description: Whether it allows no order and no new start.}
                      onExhausted: {type: string, description: Block or Expire.}
                units:
                  description: The namespace's own units by class, as budgets count them.
                  type: object
                  additionalProperties: {type: integer}
                total:
                  description: All that the namespace has ever used.
                  type: object
                  required: [unitSeconds, asOf, runningUnits]
                  properties:
                    unitSeconds: {type: integer, format: int64, description: Units times seconds. 3600 are a GPU-hour.}
                    asOf: {type: string, format: date-time, description: The time of that count.}
                    runningUnits: {type: integer, description: What each later second adds.}
                usage:
                  description: This month and the last, up to total.asOf.
                  type: array
                  items:
                    type: object
                    required: [month, className, type, unitSeconds]
                    properties:
                      month: {type: string, description: "In UTC, such as 2030-01."}
                      className: {type: string, description: The class.}
                      type: {type: string, description: "Held, OnDemand or Spot."}
                      unitSeconds: {type: integer, format: int64, description: Units times seconds. 3600 are a GPU-hour.}
                      runningUnits: {type: integer, description: What each second after total.asOf adds.}
                      price: {type: string, description: The price of a GPU-hour.}
                      currency: {type: string, description: Its currency.}
                      cost: {type: string, description: "The price of unitSeconds, to the cent."}
            swept:
              description: What the usage records said that the binder has deleted for their age.
              type: object
              properties:
                usage:
                  description: Older months than the last are one line without a month.
                  type: array
                  items:
                    type: object
                    required: [month, className, type, unitSeconds]
                    properties:
                      month: {type: string, description: "In UTC, such as 2030-01."}
                      className: {type: string, description: The class.}
                      type: {type: string, description: "Held, OnDemand or Spot."}
                      unitSeconds: {type: integer, format: int64, description: Units times seconds. 3600 are a GPU-hour.}
                      runningUnits: {type: integer, description: What each second after total.asOf adds.}
                      price: {type: string, description: The price of a GPU-hour.}
                      currency: {type: string, description: Its currency.}
                      cost: {type: string, description: "The price of unitSeconds, to the cent."}
                until: {type: string, format: date-time, description: When the latest of them ended.}
                records:
                  description: The names of those that may still exist.
                  type: array
                  items: {type: string}
