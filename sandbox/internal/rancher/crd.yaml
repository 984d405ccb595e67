# The fields of Rancher's provisioning Cluster that the stand-in acts on. Any others are kept.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusters.provisioning.cattle.io
spec:
  group: provisioning.cattle.io
  scope: Namespaced
  names: {kind: Cluster, plural: clusters}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
          spec:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            properties:
              rkeConfig:
                type: object
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  machinePools:
                    type: array
                    nullable: true
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      required: [name, machineConfigRef]
                      properties:
                        name: {type: string, minLength: 1}
                        quantity: {type: integer, format: int32, minimum: 0, nullable: true}
                        etcdRole: {type: boolean}
                        controlPlaneRole: {type: boolean}
                        workerRole: {type: boolean}
                        paused: {type: boolean}
                        drainBeforeDelete: {type: boolean}
                        drainBeforeDeleteTimeout: {type: string, nullable: true}
                        autoscalingMinSize: {type: integer, format: int32, nullable: true}
                        autoscalingMaxSize: {type: integer, format: int32, nullable: true}
                        labels: {type: object, nullable: true, additionalProperties: {type: string}}
                        taints: {type: array, nullable: true, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}
                        machineConfigRef: {type: object, nullable: true, x-kubernetes-preserve-unknown-fields: true}
