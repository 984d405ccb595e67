---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  labels:
    clusterctl.cluster.x-k8s.io: ""
    clusterctl.cluster.x-k8s.io/move: ""
  name: poolpolicies.nodeshed.io
spec:
  group: nodeshed.io
  names:
    categories:
    - nodeshed
    kind: PoolPolicy
    listKind: PoolPolicyList
    plural: poolpolicies
    singular: poolpolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.cluster
      name: Cluster
      type: string
    - jsonPath: .spec.drain.enabled
      name: Drain
      type: boolean
    - jsonPath: .spec.drain.timeout
      name: Timeout
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: |-
          PoolPolicy holds standing settings for the pools that it selects in its
          namespace. Changing it applies to existing machines and replaces none.

          One policy governs a pool, whole. Of several, one that names only this pool and
          its cluster wins, then one that lists the pool, then one with a poolSelector,
          then one that names the cluster, then the oldest.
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
            description: Which pools, and their settings.
            properties:
              adopt:
                description: |-
                  Also drain machines that others delete: rollouts, remediation, the platform's
                  own scale-down. It needs drain.enabled to be true here, and is then the default.
                type: boolean
              autoscale:
                description: |-
                  Offer the pools to the cluster-autoscaler, if the operator serves one for their
                  cluster. A pool needs a maximum size, from here or from its platform.
                type: boolean
              checks:
                description: |-
                  What must hold before each machine of the pools starts, in any removal. With
                  checks, a pool's machines go one at a time, unless maxParallel allows more.
                items:
                  description: Check is something that must hold in the workload cluster
                    before a machine starts.
                  properties:
                    allowEmpty:
                      description: Pass if no object matches. By default that fails,
                        since a mistyped selector would pass unnoticed.
                      type: boolean
                    apiVersion:
                      description: The group and version of the objects, such as longhorn.io/v1beta2.
                      maxLength: 317
                      pattern: ^([a-z0-9]([-.a-z0-9]*[a-z0-9])?/)?[a-z0-9]+$
                      type: string
                    expression:
                      description: A CEL expression that must be true of each, which
                        it knows as object.
                      maxLength: 4096
                      minLength: 1
                      type: string
                    holdFor:
                      description: How long it must keep passing, since a status takes
                        a moment to show the machine that left before. The default
                        is 5s.
                      maxLength: 32
                      type: string
                      x-kubernetes-validations:
                      - message: must be a duration with a unit, such as 90s, 5m or
                          1h30m, and at most 8760h
                        rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h)){1,3}$')
                          && duration(self) <= duration('8760h')
                    kind:
                      description: Their kind, such as Volume.
                      maxLength: 63
                      minLength: 1
                      type: string
                    name:
                      description: A name for it, which blockers show.
                      maxLength: 63
                      minLength: 1
                      type: string
                    namespace:
                      description: Only those of this namespace. Unset, all.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    selector:
                      description: Only those with these labels.
                      properties:
                        matchExpressions:
                          description: matchExpressions is a list of label selector
                            requirements. The requirements are ANDed.
                          items:
                            description: |-
                              A label selector requirement is a selector that contains values, a key, and an operator that
                              relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector
                                  applies to.
                                type: string
                              operator:
                                description: |-
                                  operator represents a key's relationship to a set of values.
                                  Valid operators are In, NotIn, Exists and DoesNotExist.
                                type: string
                              values:
                                description: |-
                                  values is an array of string values. If the operator is In or NotIn,
                                  the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                  the values array must be empty. This array is replaced during a strategic
                                  merge patch.
                                items:
                                  type: string
                                type: array
                                x-kubernetes-list-type: atomic
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: |-
                            matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                            map is equivalent to an element of matchExpressions, whose key field is "key", the
                            operator is "In", and the values array contains only "value". The requirements are ANDed.
                          type: object
                      type: object
                      x-kubernetes-map-type: atomic
                  required:
                  - apiVersion
                  - expression
                  - kind
                  - name
                  type: object
                  x-kubernetes-validations:
                  - fieldPath: .kind
                    message: a check may not read Secrets
                    rule: '!(self.apiVersion == ''v1'' && self.kind.lowerAscii() in
                      [''secret'', ''secrets''])'
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              cluster:
                description: Only this cluster's pools. Unset, every cluster in the
                  namespace.
                maxLength: 63
                type: string
              drain:
                description: How the pools' machines are drained, where a removal
                  does not say.
                properties:
                  disableEviction:
                    description: Delete pods in place of evicting them, which overrides
                      every budget.
                    type: boolean
                  enabled:
                    description: |-
                      Drain before deleting. When false, the pods go down with the machine,
                      whatever their budgets say. The default is true.
                    type: boolean
                  excludeFromLoadBalancers:
                    description: Take each node out of external load balancers when
                      its turn comes. The default is true.
                    type: boolean
                  gracePeriod:
                    description: |-
                      The time that pods get to stop, in place of their own. At least 1s is given,
                      so that no pod's record is deleted while it may still run.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration with a unit, such as 90s, 5m or
                        1h30m, and at most 8760h
                      rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h)){1,3}$')
                        && duration(self) <= duration('8760h')
                  loadBalancerWait:
                    description: |-
                      How long to give load balancers to drop the node before the first eviction.
                      The default is 0s.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration with a unit, such as 90s, 5m or
                        1h30m, and at most 8760h
                      rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h)){1,3}$')
                        && duration(self) <= duration('8760h')
                  onTimeout:
                    description: |-
                      What follows the timeout. cancel, the default, undoes the removal.
                      delete-pods deletes the pods that are left, past their budgets. proceed
                      deletes the machine with the pods still on it.
                    enum:
                    - cancel
                    - delete-pods
                    - proceed
                    type: string
                  surge:
                    description: |-
                      Where a Deployment would go down, or its budget can never allow an eviction,
                      add replicas first, evict, and restore the count.
                    type: boolean
                  timeout:
                    description: How long each machine may drain before onTimeout
                      applies. The default, 0s, is no limit.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration with a unit, such as 90s, 5m or
                        1h30m, and at most 8760h
                      rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h)){1,3}$')
                        && duration(self) <= duration('8760h')
                  volumeTimeout:
                    description: How long to wait for volumes before going on. The
                      default, 0s, is no limit.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration with a unit, such as 90s, 5m or
                        1h30m, and at most 8760h
                      rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h)){1,3}$')
                        && duration(self) <= duration('8760h')
                  waitForDoNotDisrupt:
                    description: |-
                      Wait, up to the timeout, for pods that are marked karpenter.sh/do-not-disrupt
                      or safe-to-evict=false to finish or to lose the mark.
                    type: boolean
                  waitForJobs:
                    description: Let the pods of Jobs finish, up to the timeout, in
                      place of evicting them.
                    type: boolean
                  waitForVolumes:
                    description: Wait for volumes to detach before deleting the machine.
                      The default is true.
                    type: boolean
                type: object
              maxAge:
                description: Rotate the machines that are older than this. It is at
                  least 1m.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration with a unit, such as 90s, 5m or 1h30m,
                    and at most 8760h
                  rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h)){1,3}$')
                    && duration(self) <= duration('8760h')
                - message: must be at least 1m
                  rule: '!self.matches(''^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h)){1,3}$'')
                    || duration(self) >= duration(''1m'')'
              maxParallel:
                description: |-
                  How many machines of a pool may drain at once, across all removals. A machine
                  that is replaced counts until its replacement is healthy. Unset, no limit.
                format: int32
                minimum: 1
                type: integer
              maxSize:
                description: The size above which nodeshed does not grow a pool.
                format: int32
                minimum: 0
                type: integer
              maxSurge:
                anyOf:
                - type: integer
                - type: string
                description: |-
                  How many machines a pool may have above its size: a count, or a percentage that is rounded up.
                  The default is 1. With 0, old machines are deleted first.
                maxLength: 4
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be a count from 0 to 1000, or a percentage from 0%
                    to 100%
                  rule: 'type(self) == int ? self >= 0 && self <= 1000 : self.matches(''^(100|[1-9]?[0-9])%$'')'
              maxUnavailable:
                anyOf:
                - type: integer
                - type: string
                description: |-
                  How many of a pool's machines may be down, for any reason: a count, or a percentage that is rounded down.
                  The default is 0, or 1 where maxSurge is 0 or the pool cannot grow by one.
                maxLength: 4
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be a count from 0 to 1000, or a percentage from 0%
                    to 100%
                  rule: 'type(self) == int ? self >= 0 && self <= 1000 : self.matches(''^(100|[1-9]?[0-9])%$'')'
              minSize:
                description: The size below which the guard pool-minimum refuses to
                  shrink a pool.
                format: int32
                minimum: 0
                type: integer
              poolSelector:
                description: Only the pools with these labels.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              pools:
                description: Only the pools with these names.
                items:
                  maxLength: 253
                  type: string
                maxItems: 100
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
              protect:
                description: |-
                  What no removal in the pools may cause, unless it waives the guard. Downtime: a workload
                  would have no ready replica. LocalData: a local volume or emptyDir data would be lost.
                items:
                  description: Protection turns a warning of the plan into a refusal.
                  enum:
                  - Downtime
                  - LocalData
                  type: string
                maxItems: 8
                type: array
                x-kubernetes-list-type: atomic
              restrict:
                description: |-
                  What needs a further permission in the pools: OverrideBudgets, WaiveGuards, ControlPlane or DeletePool.
                  It holds even where another policy governs the pool.
                items:
                  description: Restriction is something that a PoolPolicy can reserve
                    for those who have its verb on that policy.
                  enum:
                  - OverrideBudgets
                  - WaiveGuards
                  - ControlPlane
                  - DeletePool
                  type: string
                maxItems: 8
                type: array
                x-kubernetes-list-type: atomic
              windows:
                description: When a machine of a rotation may start. Unset, at any
                  time.
                items:
                  description: Window is a time of day, on some days of the week.
                  properties:
                    days:
                      description: The days on which it opens, such as Sat or Saturday,
                        in any letter case. Unset, every day.
                      items:
                        maxLength: 9
                        type: string
                      maxItems: 14
                      type: array
                      x-kubernetes-list-type: atomic
                      x-kubernetes-validations:
                      - message: must be days of the week, such as Sat or Saturday
                        rule: self.all(day, day.matches('(?i)^(mon|tue|wed|thu|fri|sat|sun|monday|tuesday|wednesday|thursday|friday|saturday|sunday)$'))
                    end:
                      description: When it closes, as HH:MM. If that is not after
                        the start, it is on the next day.
                      maxLength: 5
                      type: string
                      x-kubernetes-validations:
                      - message: must be a time of day, such as 04:00
                        rule: self.matches('^(([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00)$')
                    start:
                      description: When it opens, as HH:MM.
                      maxLength: 5
                      type: string
                      x-kubernetes-validations:
                      - message: must be a time of day, such as 22:00
                        rule: self.matches('^([01]?[0-9]|2[0-3]):[0-5][0-9]$')
                    timeZone:
                      description: A time zone, such as Europe/Berlin, in any letter
                        case. The default is UTC.
                      maxLength: 64
                      type: string
                  required:
                  - end
                  - start
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-type: atomic
            type: object
            x-kubernetes-validations:
            - fieldPath: .minSize
              message: must not be above maxSize
              rule: '!has(self.minSize) || !has(self.maxSize) || self.minSize <= self.maxSize'
            - fieldPath: .maxUnavailable
              message: must be above 0 where maxSurge is 0
              rule: '!has(self.maxSurge) || !has(self.maxUnavailable) || !(string(self.maxSurge)
                in [''0'', ''0%''] && string(self.maxUnavailable) in [''0'', ''0%''])'
          status:
            description: Which pools it governs.
            properties:
              conditions:
                description: |-
                  Ready: it is in force on the machines of at least one pool. Conflict:
                  another policy selects one of its pools too. Limited: one of its settings
                  has no effect on some pool.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The generation of the spec that this status answers.
                format: int64
                type: integer
              pools:
                description: The pools that it selects.
                items:
                  description: SelectedPool is a pool that a policy selects.
                  properties:
                    cluster:
                      description: The pool's cluster.
                      type: string
                    governedBy:
                      description: The policy that governs it, which may be another.
                      type: string
                    name:
                      description: The pool's name.
                      type: string
                  required:
                  - cluster
                  - governedBy
                  - name
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              recorded:
                description: The spec that this status answers, as JSON, from which
                  the next change is told.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
