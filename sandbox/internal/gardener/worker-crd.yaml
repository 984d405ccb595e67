# A stand-in for Gardener's Worker, with the fields that hold a pool's bounds. Any others are kept.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workers.extensions.gardener.cloud
spec:
  group: extensions.gardener.cloud
  scope: Namespaced
  names: {kind: Worker, plural: workers}
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
          status:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            properties:
              machineDeployments:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  required: [name, minimum, maximum]
                  properties:
                    name: {type: string}
                    minimum: {type: integer, format: int32}
                    maximum: {type: integer, format: int32}
