---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: clusterchanges.nodeshed.io
spec:
  group: nodeshed.io
  names:
    categories:
    - nodeshed
    kind: ClusterChange
    listKind: ClusterChangeList
    plural: clusterchanges
    singular: clusterchange
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.cluster
      name: Cluster
      type: string
    - jsonPath: .spec.action
      name: Action
      type: string
    - jsonPath: .spec.requestedBy
      name: By
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Message
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: |-
          ClusterChange is the record of a change that is no removal: a pool that was grown, nodes that were
          uncordoned, or a PoolPolicy that was changed. It can also ask the operator to uncordon.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: What was changed, or is to be. None of it can be changed
              later.
            properties:
              action:
                description: Grow, Uncordon or Policy.
                enum:
                - Grow
                - Uncordon
                - Policy
                type: string
              authors:
                description: Who wrote it, with their groups. Leave it out of a manifest.
                items:
                  description: Author is who wrote one generation of a spec. An admission
                    policy denies anyone else's name.
                  properties:
                    generation:
                      description: The generation that they wrote.
                      format: int64
                      type: integer
                    groups:
                      description: The user's groups.
                      items:
                        maxLength: 1024
                        type: string
                      maxItems: 1024
                      type: array
                      x-kubernetes-list-type: atomic
                    user:
                      description: The user's name.
                      maxLength: 1024
                      type: string
                  required:
                  - generation
                  - user
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-type: atomic
              cluster:
                description: The name of the cluster. It is unset for a PoolPolicy
                  of the whole namespace.
                maxLength: 63
                type: string
              done:
                description: What its client has already done, in words. Unset, the
                  operator carries the change out.
                maxLength: 4096
                minLength: 1
                type: string
              expireAfter:
                description: Delete this record this long after it finishes.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration with a unit, such as 90s, 5m or 1h30m,
                    and at most 8760h
                  rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h)){1,3}$')
                    && duration(self) <= duration('8760h')
              pools:
                description: The pools that it concerns.
                items:
                  maxLength: 253
                  type: string
                maxItems: 100
                type: array
                x-kubernetes-list-type: atomic
              reason:
                description: Why, in your words, for whoever reads the record.
                maxLength: 1024
                type: string
              requestedBy:
                description: Who asked. An admission policy denies anyone else's name.
                maxLength: 253
                type: string
              targets:
                description: The machines to uncordon, each by its own name or by
                  its node's.
                items:
                  description: Target names one machine or pool.
                  properties:
                    name:
                      description: The name. For a machine, its node's name or its
                        provider ID will do.
                      maxLength: 512
                      minLength: 1
                      type: string
                    uid:
                      description: |-
                        The UID of the machine or pool. The request is refused if the name now
                        belongs to another. Unset, the operator pins the one it finds on acceptance.
                      maxLength: 64
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 1000
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
            required:
            - action
            type: object
            x-kubernetes-validations:
            - message: cannot be changed
              rule: self == oldSelf
            - message: without done, it must be an Uncordon with a cluster and targets
              rule: has(self.done) || (self.action == 'Uncordon' && has(self.cluster)
                && has(self.targets))
          status:
            description: How it ended.
            properties:
              finishedAt:
                description: When it ended.
                format: date-time
                type: string
              guard:
                description: The guard that refused it, if one did.
                type: string
              message:
                description: How it ended.
                type: string
              phase:
                description: Succeeded, Refused or Failed.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
