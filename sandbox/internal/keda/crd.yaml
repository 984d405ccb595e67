# A stand-in for KEDA's ScaledObject, with the fields that bound its HPA. Any others are kept.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: scaledobjects.keda.sh
spec:
  group: keda.sh
  scope: Namespaced
  names: {kind: ScaledObject, plural: scaledobjects, shortNames: [so]}
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        required: [spec]
        properties:
          spec:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            required: [scaleTargetRef]
            # KEDA checks this in a webhook.
            x-kubernetes-validations:
            - rule: "!has(self.minReplicaCount) || self.minReplicaCount <= (has(self.maxReplicaCount) ? self.maxReplicaCount : 100)"
              message: MinReplicaCount must be less than MaxReplicaCount
            properties:
              minReplicaCount: {type: integer, format: int32, minimum: 0}
              maxReplicaCount: {type: integer, format: int32, minimum: 1}
              scaleTargetRef:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                required: [name]
                properties:
                  apiVersion: {type: string}
                  kind: {type: string}
                  name: {type: string}
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
