---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gpuusagerecords.gpu.cozystack.io
  labels:
    app.kubernetes.io/part-of: gpuhold
spec:
  group: gpu.cozystack.io
  scope: Cluster
  names:
    kind: GPUUsageRecord
    listKind: GPUUsageRecordList
    plural: gpuusagerecords
    singular: gpuusagerecord
  versions:
    - name: v1alpha1
      served: true
      storage: true
      selectableFields:
        - jsonPath: .spec.namespace
      additionalPrinterColumns:
        - {name: Namespace, type: string, jsonPath: .spec.namespace}
        - {name: Claim, type: string, jsonPath: .spec.claim}
        - {name: Class, type: string, jsonPath: .spec.className}
        - {name: Count, type: integer, jsonPath: .spec.count}
        - {name: From, type: string, jsonPath: .spec.from}
        - {name: Until, type: string, jsonPath: .spec.until}
      schema:
        openAPIV3Schema:
          description: One finished hold, or one usage period of a hold. It outlives its claim and that claim's namespace.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: Who held what, and when. Immutable.
              type: object
              required: [namespace, claim, claimUID, className, count, from, until]
              x-kubernetes-validations:
                - rule: self == oldSelf
                  message: a usage record is immutable
                - rule: self.from <= self.until
                  message: from must not be later than until
              properties:
                namespace: {type: string, description: The claim's namespace.}
                claim: {type: string, description: The claim's name.}
                claimUID: {type: string, description: The claim's UID.}
                className: {type: string, description: The class of the units.}
                count: {type: integer, minimum: 1, description: How many units were held.}
                from: {type: string, format: date-time, description: When the hold began.}
                until: {type: string, format: date-time, description: When it ended.}
                type: {type: string, description: "Spot for a spot pod, OnDemand for any other claim that ended with its pod or VM, and otherwise Held. Old records lack it."}
                reservation: {type: string, description: "The reservation that the claim was a block of, if any."}
                price:
                  description: The price of one unit for an hour, as the class wrote it.
                  type: string
                  pattern: ^[0-9]{1,12}([.][0-9]{1,9})?$
                currency: {type: string, description: The currency of that price.}
                labels:
                  description: Those of the namespace's labels that the binder is told to record.
                  type: object
                  additionalProperties: {type: string}
                budgets:
                  description: The GPUBudgets that selected the namespace.
                  type: array
                  items: {type: string}
