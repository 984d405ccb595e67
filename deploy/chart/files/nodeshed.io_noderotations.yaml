---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: noderotations.nodeshed.io
spec:
  group: nodeshed.io
  names:
    categories:
    - nodeshed
    kind: NodeRotation
    listKind: NodeRotationList
    plural: noderotations
    shortNames:
    - nrot
    singular: noderotation
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.cluster
      name: Cluster
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.progress
      name: Done
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Message
      type: string
    - jsonPath: .spec.reason
      name: Reason
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: |-
          NodeRotation replaces many machines of a cluster, batch by batch. It grows a
          pool, waits for the new nodes, and removes the old ones through NodeRemovals.
          Deleting it cancels it, and waits until the machines that it added are taken back.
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
            description: Which machines, and at what pace. The machines are pinned
              on acceptance, and the rest can be changed later.
            properties:
              acceptWithin:
                description: Refuse the request if no operator has accepted it this
                  long after its creation. Unset, it waits for one.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration with a unit, such as 90s, 5m or 1h30m,
                    and at most 8760h
                  rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h)){1,3}$')
                    && duration(self) <= duration('8760h')
              allow:
                description: Guards to waive, for the rotation and its removals.
                items:
                  description: Guard names a reason to refuse a removal.
                  enum:
                  - last-worker
                  - single-etcd
                  - pool-minimum
                  - scale-down-disabled
                  - capacity
                  - count-owner
                  - undrained
                  - bystander
                  - downtime
                  - local-data
                  - checks
                  - node-budget
                  type: string
                maxItems: 32
                type: array
                x-kubernetes-list-type: atomic
              authors:
                description: Who wrote the latest generations of this spec, with their
                  groups. Leave it out of a manifest.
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
              cancel:
                default: false
                description: Stop, keep the machines that are not yet being deleted,
                  and take back those that were added for them.
                type: boolean
                x-kubernetes-validations:
                - message: a cancel cannot be taken back
                  rule: self || !oldSelf
              cluster:
                description: The name of the cluster that the machines belong to.
                maxLength: 63
                minLength: 1
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
                x-kubernetes-validations:
                - message: cannot be changed
                  rule: self == oldSelf
              drain:
                description: How its removals drain. A change takes effect with the
                  next batch.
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
              dryRun:
                default: false
                description: Write the plan to the status and change nothing.
                type: boolean
                x-kubernetes-validations:
                - message: cannot be changed
                  rule: self == oldSelf
              expireAfter:
                description: Delete this record this long after it finishes. Leave
                  it unset if Git holds the rotation, or it would be applied again.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration with a unit, such as 90s, 5m or 1h30m,
                    and at most 8760h
                  rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h)){1,3}$')
                    && duration(self) <= duration('8760h')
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
              nodeSelector:
                description: Only the machines whose Nodes have these labels.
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
              olderThan:
                description: Only the machines that are older than this.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration with a unit, such as 90s, 5m or 1h30m,
                    and at most 8760h
                  rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h)){1,3}$')
                    && duration(self) <= duration('8760h')
                - message: cannot be changed
                  rule: duration(self) == duration(oldSelf)
              outdated:
                default: false
                description: Only the machines that were made from an earlier template
                  than their pool has now.
                type: boolean
                x-kubernetes-validations:
                - message: cannot be changed
                  rule: self == oldSelf
              paused:
                description: Let the batch that is under way end, and start no other.
                type: boolean
              pools:
                description: Only the machines of these pools. Unset, every pool of
                  the cluster.
                items:
                  maxLength: 253
                  type: string
                maxItems: 100
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
                x-kubernetes-validations:
                - message: cannot be changed
                  rule: self == oldSelf
              protect:
                description: What to refuse, beside what the pools' policies do.
                items:
                  description: Protection turns a warning of the plan into a refusal.
                  enum:
                  - Downtime
                  - LocalData
                  type: string
                maxItems: 8
                type: array
                x-kubernetes-list-type: atomic
              readyTimeout:
                description: How long a new machine may take to be ready with its
                  DaemonSets before that is a blocker. The default is 15m.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration with a unit, such as 90s, 5m or 1h30m,
                    and at most 8760h
                  rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h)){1,3}$')
                    && duration(self) <= duration('8760h')
              reason:
                description: Why, in your words, for whoever reads the record.
                maxLength: 1024
                type: string
                x-kubernetes-validations:
                - message: cannot be changed
                  rule: self == oldSelf
              requestedBy:
                description: Who asked. An admission policy denies anyone else's name.
                  Unset, the API server fills it in from Kubernetes 1.36.
                maxLength: 253
                type: string
                x-kubernetes-validations:
                - message: cannot be changed
                  rule: self == oldSelf
              resumes:
                description: |-
                  A rotation that has stopped at a failure tries again after any change of its spec. Raise this to change nothing else,
                  or to accept the downtime or loss at which it has stopped.
                format: int32
                minimum: 0
                type: integer
              targets:
                description: Only these machines, each by its own name or by its node's.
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
                x-kubernetes-validations:
                - message: cannot be changed
                  rule: self == oldSelf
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
            required:
            - cluster
            type: object
            x-kubernetes-validations:
            - message: pools, targets, olderThan, nodeSelector and reason cannot be
                added or taken away
              rule: has(self.pools) == has(oldSelf.pools) && has(self.targets) ==
                has(oldSelf.targets) && has(self.olderThan) == has(oldSelf.olderThan)
                && has(self.nodeSelector) == has(oldSelf.nodeSelector) && has(self.reason)
                == has(oldSelf.reason)
            - fieldPath: .maxUnavailable
              message: must be above 0 where maxSurge is 0
              rule: '!has(self.maxSurge) || !has(self.maxUnavailable) || !(string(self.maxSurge)
                in [''0'', ''0%''] && string(self.maxUnavailable) in [''0'', ''0%''])'
          status:
            description: How far it has come, and what it waits for.
            properties:
              batchStartedAt:
                description: When the last of them started.
                format: date-time
                type: string
              batches:
                description: How many batches it has started.
                format: int32
                type: integer
              blockers:
                description: What holds it up, those of its removals included.
                items:
                  description: Blocker is something outside nodeshed that a machine
                    waits for.
                  properties:
                    cause:
                      description: The kind of thing, such as Budget, Finalizer or
                        Volume.
                      type: string
                    forbidden:
                      description: Whether the message is about a permission that
                        the operator lacks.
                      type: boolean
                    message:
                      description: What is wrong.
                      type: string
                    object:
                      description: The budget, finalizer, volume or hook, by name.
                      type: string
                    pods:
                      description: The first few pods that it holds, as namespace/name.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    remedies:
                      description: The same as data, the safest first. An older operator,
                        or a record near the size limit, leaves it out.
                      items:
                        description: Remedy is one way to get past a blocker, a verdict
                          or a warning.
                        properties:
                          kind:
                            description: |-
                              What it does: Wait, Manual, Surge, NoSurge, AllowDowntime, DisableEviction,
                              SetDrain, SetTimeout, DeletePods, Proceed, GracePeriod, VolumeTimeout, WaitForJobs, EvictJobs,
                              WaitForDoNotDisrupt, EvictDoNotDisrupt, SkipChecks, Replace, Resume, Cancel or DeleteRemoval.
                              Show the text of a kind that you do not know.
                            type: string
                          object:
                            description: The machine to replace, for the kind Replace.
                            type: string
                          text:
                            description: The remedy in the command line's words.
                            type: string
                        required:
                        - kind
                        - text
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    remedy:
                      description: What gets past it.
                      type: string
                    since:
                      description: When it was first seen.
                      format: date-time
                      type: string
                  required:
                  - cause
                  - message
                  - since
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              conditions:
                description: |-
                  Accepted, Blocked, Stopping, Finished and Succeeded, as on a NodeRemoval.
                  Paused: it is paused, and its last batch has ended.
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
              edits:
                description: The edits since acceptance, a cancel among them. Past
                  50, the middle ones are left out.
                items:
                  description: Edit is a change of a running request.
                  properties:
                    by:
                      description: Who made it. It is empty if it was not signed,
                        and has several names if the operator saw several edits as
                        one.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    changes:
                      description: What it changed, such as drain.timeout=5m0s or
                        cancel=true.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    generation:
                      description: The generation of the spec that it made.
                      format: int64
                      type: integer
                    refused:
                      description: Why the operator took it back, if it did.
                      type: string
                    time:
                      description: When the operator saw it.
                      format: date-time
                      type: string
                  required:
                  - generation
                  - time
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              finishedAt:
                description: When it ended.
                format: date-time
                type: string
              foreseen:
                description: The downtime and losses that its plan showed, or that
                  a resume has accepted since, each as a short hash.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              halt:
                description: The failure at which it has stopped, until its spec changes.
                properties:
                  blocker:
                    description: What is wrong.
                    properties:
                      cause:
                        description: The kind of thing, such as Budget, Finalizer
                          or Volume.
                        type: string
                      forbidden:
                        description: Whether the message is about a permission that
                          the operator lacks.
                        type: boolean
                      message:
                        description: What is wrong.
                        type: string
                      object:
                        description: The budget, finalizer, volume or hook, by name.
                        type: string
                      pods:
                        description: The first few pods that it holds, as namespace/name.
                        items:
                          type: string
                        type: array
                        x-kubernetes-list-type: atomic
                      remedies:
                        description: The same as data, the safest first. An older
                          operator, or a record near the size limit, leaves it out.
                        items:
                          description: Remedy is one way to get past a blocker, a
                            verdict or a warning.
                          properties:
                            kind:
                              description: |-
                                What it does: Wait, Manual, Surge, NoSurge, AllowDowntime, DisableEviction,
                                SetDrain, SetTimeout, DeletePods, Proceed, GracePeriod, VolumeTimeout, WaitForJobs, EvictJobs,
                                WaitForDoNotDisrupt, EvictDoNotDisrupt, SkipChecks, Replace, Resume, Cancel or DeleteRemoval.
                                Show the text of a kind that you do not know.
                              type: string
                            object:
                              description: The machine to replace, for the kind Replace.
                              type: string
                            text:
                              description: The remedy in the command line's words.
                              type: string
                          required:
                          - kind
                          - text
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                      remedy:
                        description: What gets past it.
                        type: string
                      since:
                        description: When it was first seen.
                        format: date-time
                        type: string
                    required:
                    - cause
                    - message
                    - since
                    type: object
                  generation:
                    description: The generation of the spec at which it stopped.
                    format: int64
                    type: integer
                  resumes:
                    description: What spec.resumes was then.
                    format: int32
                    type: integer
                  unforeseen:
                    description: The downtime and losses that a resume accepts, each
                      as a short hash.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                required:
                - blocker
                - generation
                type: object
              inForce:
                description: The last generation of the spec that was permitted. A
                  later edit has no effect until it has been reviewed.
                properties:
                  generation:
                    description: The generation of the spec.
                    format: int64
                    type: integer
                  terms:
                    description: Its settings, as JSON.
                    type: string
                required:
                - generation
                - terms
                type: object
              machines:
                description: The machines that it has pinned.
                items:
                  description: RotatedMachine is one machine's progress.
                  properties:
                    batch:
                      description: The number of its batch, once that has started.
                      format: int32
                      type: integer
                    deletedFirst:
                      description: Whether it is deleted before its replacement is
                        made.
                      type: boolean
                    message:
                      description: What that removal is doing with it.
                      type: string
                    name:
                      description: The machine's name.
                      type: string
                    node:
                      description: Its node, once it has joined.
                      type: string
                    pool:
                      description: Its pool.
                      type: string
                    providerID:
                      description: Its provider ID, which ties the node to the machine.
                      type: string
                    removal:
                      description: The NodeRemoval that takes it, or last tried to.
                      type: string
                    replacement:
                      description: The machine that took its place.
                      type: string
                    state:
                      description: |-
                        Queued, Waiting (for the batch's new machines), Removing, then Replaced.
                        Gone means that someone else deleted it, and Kept that the rotation ended before it went.
                      type: string
                    uid:
                      description: The machine's UID. No other machine is ever deleted
                        in its place.
                      type: string
                  required:
                  - name
                  - state
                  - uid
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              message:
                description: What is happening, or how it ended.
                type: string
              nextWindow:
                description: When the next window opens, while it waits for one.
                format: date-time
                type: string
              notices:
                description: The messages for the operator's webhook, if it has one.
                items:
                  description: Notice is a message for the operator's webhook.
                  properties:
                    cause:
                      description: A blocker's cause, a kind of loss, Waived, or the
                        phase that it ended in.
                      type: string
                    event:
                      description: Blocked, Forced or Ended.
                      type: string
                    id:
                      description: It is the same each time that the message is sent.
                      type: string
                    message:
                      description: What has happened. It is dropped once it is sent.
                      type: string
                    nodes:
                      description: The first few nodes that it concerns.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    remedy:
                      description: The way out. It is dropped once it is sent.
                      type: string
                    sent:
                      description: Whether the receiver has answered it for good.
                      type: boolean
                    time:
                      description: When that happened.
                      format: date-time
                      type: string
                  required:
                  - event
                  - id
                  - time
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              observedGeneration:
                description: The generation of the spec that this status answers.
                format: int64
                type: integer
              phase:
                description: Pending, Running, and at the end Succeeded, Refused,
                  Cancelled or Failed.
                type: string
              plan:
                description: What the operator foresaw when it accepted or refused
                  the request.
                properties:
                  action:
                    description: The action planned.
                    enum:
                    - Remove
                    - Replace
                    - Drain
                    - DeletePool
                    - Adopt
                    type: string
                  blocked:
                    description: Whether the drain is expected to block.
                    type: boolean
                  cluster:
                    description: The cluster's name.
                    type: string
                  downtime:
                    description: The workloads that will have no ready replica for
                      a while, as "Kind namespace/name".
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  etcd:
                    description: The etcd membership before and after, if it changes.
                    properties:
                      healthy:
                        description: Healthy members now.
                        format: int32
                        type: integer
                      healthyAfter:
                        description: Healthy members then.
                        format: int32
                        type: integer
                      members:
                        description: Members now.
                        format: int32
                        type: integer
                      membersAfter:
                        description: Members after this removal and any others in
                          flight, before any replacement.
                        format: int32
                        type: integer
                    required:
                    - healthy
                    - healthyAfter
                    - members
                    - membersAfter
                    type: object
                  forbidden:
                    description: What the pools' policies restrict, and whoever asked
                      has no permission for.
                    items:
                      description: Restriction is something that a PoolPolicy can
                        reserve for those who have its verb on that policy.
                      enum:
                      - OverrideBudgets
                      - WaiveGuards
                      - ControlPlane
                      - DeletePool
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  lostVolumes:
                    description: The persistent volumes that are destroyed with the
                      machines, whether or not a pod uses them.
                    items:
                      description: PlannedVolume is a persistent volume that only
                        the machines of a plan can reach.
                      properties:
                        claim:
                          description: Its claim, as namespace/name.
                          type: string
                        name:
                          description: The PersistentVolume's name.
                          type: string
                        node:
                          description: The node that holds it.
                          type: string
                      required:
                      - name
                      - node
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  machines:
                    description: The machines that it takes.
                    items:
                      description: PlannedMachine is one machine in a plan.
                      properties:
                        batch:
                          description: In a rotation, the number of its batch.
                          format: int32
                          type: integer
                        deletedFirst:
                          description: In a rotation, whether it is deleted before
                            its replacement is made.
                          type: boolean
                        name:
                          description: The machine's name.
                          type: string
                        node:
                          description: Its node, once it has joined.
                          type: string
                        nodeMissing:
                          description: Whether it has joined the cluster and its Node
                            is gone, so that its pods cannot be seen.
                          type: boolean
                        pods:
                          description: Pods that have to leave its node.
                          format: int32
                          type: integer
                        pool:
                          description: Its pool.
                          type: string
                        providerID:
                          description: Its provider ID, which ties the node to the
                            machine.
                          type: string
                        roles:
                          description: Its roles.
                          items:
                            description: Role is a job that a machine does in its
                              cluster.
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                        settings:
                          description: The drain settings that apply to it, defaults
                            left out.
                          items:
                            description: Setting is one drain setting and where it
                              came from.
                            properties:
                              name:
                                description: Its name, as on the command line.
                                type: string
                              source:
                                description: '"removal", "policy NAME" or "platform".'
                                type: string
                              value:
                                description: Its value.
                                type: string
                            required:
                            - name
                            - source
                            - value
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        uid:
                          description: The machine's UID. No other machine is ever
                            deleted in its place.
                          type: string
                      required:
                      - name
                      - uid
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  moreDowntime:
                    description: How many entries were left off downtime to keep a
                      status small.
                    format: int32
                    type: integer
                  moreLostVolumes:
                    description: How many entries were left off lostVolumes to keep
                      a status small.
                    format: int32
                    type: integer
                  moreWorkloads:
                    description: How many entries were left off workloads to keep
                      a status small.
                    format: int32
                    type: integer
                  namespace:
                    description: The cluster's namespace.
                    type: string
                  podsChecked:
                    description: Whether the workload cluster could be read. If not,
                      workloads says nothing.
                    type: boolean
                  podsLosingData:
                    description: How many pods lose the data in an emptyDir or another
                      volume that lives as long as the pod.
                    format: int32
                    type: integer
                  pools:
                    description: Their pools.
                    items:
                      description: PlannedPool is one pool in a plan.
                      properties:
                        after:
                          description: Its size after this removal and any others
                            in flight.
                          format: int32
                          type: integer
                        before:
                          description: Its size now.
                          format: int32
                          type: integer
                        name:
                          description: The pool's name.
                          type: string
                      required:
                      - after
                      - before
                      - name
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  refusals:
                    description: The guards that refuse it.
                    items:
                      description: Refusal is one guard's objection.
                      properties:
                        guard:
                          description: The guard's name.
                          type: string
                        message:
                          description: What is wrong, and what to do instead.
                          type: string
                        problem:
                          description: What is wrong, without the remedies. It is
                            set only together with them.
                          type: string
                        remedies:
                          description: What to do instead, as data, where a drain
                            setting gets past the guard.
                          items:
                            description: Remedy is one way to get past a blocker,
                              a verdict or a warning.
                            properties:
                              kind:
                                description: |-
                                  What it does: Wait, Manual, Surge, NoSurge, AllowDowntime, DisableEviction,
                                  SetDrain, SetTimeout, DeletePods, Proceed, GracePeriod, VolumeTimeout, WaitForJobs, EvictJobs,
                                  WaitForDoNotDisrupt, EvictDoNotDisrupt, SkipChecks, Replace, Resume, Cancel or DeleteRemoval.
                                  Show the text of a kind that you do not know.
                                type: string
                              object:
                                description: The machine to replace, for the kind
                                  Replace.
                                type: string
                              text:
                                description: The remedy in the command line's words.
                                type: string
                            required:
                            - kind
                            - text
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        waivable:
                          description: Whether naming the guard in spec.allow gets
                            past it.
                          type: boolean
                      required:
                      - guard
                      - message
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  rotation:
                    description: The pace of each pool, if it is a rotation. Its action
                      is then Replace.
                    properties:
                      pools:
                        description: The pools, in order, each with its pace.
                        items:
                          description: PlannedPace is how one pool is rotated.
                          properties:
                            extra:
                              description: The most machines that it has above its
                                size.
                              format: int32
                              type: integer
                            maxUnavailable:
                              description: How many of its machines may be down.
                              format: int32
                              type: integer
                            name:
                              description: The pool's name.
                              type: string
                            nextWindow:
                              description: When the next of those opens, if none is
                                open.
                              format: date-time
                              type: string
                            windows:
                              description: When its machines may start, as --window
                                takes them.
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - name
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                    type: object
                  waived:
                    description: The guards that would refuse it, had they not been
                      waived.
                    items:
                      description: Guard names a reason to refuse a removal.
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  warningDetails:
                    description: The same as data, in the same order. An older operator,
                      or a record near the size limit, leaves it out.
                    items:
                      description: Warning is something to know about a plan that
                        refuses nothing.
                      properties:
                        fingerprint:
                          description: |-
                            For the kind Waived, a hash of what the waiver covers. Unlike the message,
                            it stays the same while unrelated nodes come and go.
                          type: string
                        guard:
                          description: The guard, for the kind Waived.
                          type: string
                        kind:
                          description: |-
                            What it is about: Waived, BudgetOverridden, Incomplete, Node, Pod, Traffic,
                            Volume, Redundancy, Etcd, CountOwner, Platform, Check, Pace or Truncated.
                          type: string
                        message:
                          description: What to know, without the remedies.
                          type: string
                        remedies:
                          description: What would avoid it, where a drain setting
                            does.
                          items:
                            description: Remedy is one way to get past a blocker,
                              a verdict or a warning.
                            properties:
                              kind:
                                description: |-
                                  What it does: Wait, Manual, Surge, NoSurge, AllowDowntime, DisableEviction,
                                  SetDrain, SetTimeout, DeletePods, Proceed, GracePeriod, VolumeTimeout, WaitForJobs, EvictJobs,
                                  WaitForDoNotDisrupt, EvictDoNotDisrupt, SkipChecks, Replace, Resume, Cancel or DeleteRemoval.
                                  Show the text of a kind that you do not know.
                                type: string
                              object:
                                description: The machine to replace, for the kind
                                  Replace.
                                type: string
                              text:
                                description: The remedy in the command line's words.
                                type: string
                            required:
                            - kind
                            - text
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - kind
                      - message
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  warnings:
                    description: Things to know that refuse nothing, waived guards
                      among them.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  workloads:
                    description: What happens to the pods, by workload and verdict,
                      the gravest first.
                    items:
                      description: PlannedWorkload is the pods of one workload that
                        share a verdict.
                      properties:
                        budgets:
                          description: The budgets that cover them.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                        count:
                          description: How many they are.
                          format: int32
                          type: integer
                        down:
                          description: |-
                            Whether the workload will have no ready replica for a while. It is also set
                            where a graver verdict stands in place of GoesDown.
                          type: boolean
                        kind:
                          description: Its kind; Pod for a pod without a controller.
                          type: string
                        loses:
                          description: |-
                            Whether one of these pods, or its local data, does not come back. It is also set
                            where a graver verdict stands in place of Lost.
                          type: boolean
                        name:
                          description: Its name.
                          type: string
                        namespace:
                          description: The workload's namespace.
                          type: string
                        pods:
                          description: Their names; in a status, only the first few.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                        reason:
                          description: Why.
                          type: string
                        remedies:
                          description: The same as data, the safest first. An older
                            operator, or a record near the size limit, leaves it out.
                          items:
                            description: Remedy is one way to get past a blocker,
                              a verdict or a warning.
                            properties:
                              kind:
                                description: |-
                                  What it does: Wait, Manual, Surge, NoSurge, AllowDowntime, DisableEviction,
                                  SetDrain, SetTimeout, DeletePods, Proceed, GracePeriod, VolumeTimeout, WaitForJobs, EvictJobs,
                                  WaitForDoNotDisrupt, EvictDoNotDisrupt, SkipChecks, Replace, Resume, Cancel or DeleteRemoval.
                                  Show the text of a kind that you do not know.
                                type: string
                              object:
                                description: The machine to replace, for the kind
                                  Replace.
                                type: string
                              text:
                                description: The remedy in the command line's words.
                                type: string
                            required:
                            - kind
                            - text
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        remedy:
                          description: What gets past a block.
                          type: string
                        verdict:
                          description: What happens to these pods.
                          type: string
                      required:
                      - count
                      - kind
                      - name
                      - namespace
                      - verdict
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                required:
                - action
                - cluster
                - namespace
                type: object
              pools:
                description: The operator's bookkeeping for each pool, in the order
                  in which they are rotated.
                items:
                  description: RotatedPool is the bookkeeping for one pool.
                  properties:
                    before:
                      description: The machines that the pool had before it last grew,
                        by the start of their UIDs.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    extra:
                      description: The machines that the growth has brought, and that
                        no old one has made way for yet.
                      items:
                        description: MachineRef identifies a machine.
                        properties:
                          name:
                            description: The machine's name.
                            type: string
                          node:
                            description: Its node, once it has joined.
                            type: string
                          pool:
                            description: Its pool.
                            type: string
                          providerID:
                            description: Its provider ID, which ties the node to the
                              machine.
                            type: string
                          uid:
                            description: The machine's UID. No other machine is ever
                              deleted in its place.
                            type: string
                        required:
                        - name
                        - uid
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    grown:
                      description: How much of that is known to be written.
                      format: int32
                      type: integer
                    growth:
                      description: How much the rotation wants to have added to the
                        pool's size, in all. It is recorded before the size is written.
                      format: int32
                      type: integer
                    name:
                      description: The pool's name.
                      type: string
                    object:
                      description: The platform's object behind the pool.
                      properties:
                        kind:
                          description: Its kind.
                          type: string
                        name:
                          description: Its name.
                          type: string
                        uid:
                          description: Its UID.
                          type: string
                      required:
                      - kind
                      - name
                      type: object
                    size:
                      description: The pool's size without the machines that the rotation
                        has added. It is taken when a batch starts, and again when
                        others' changes have settled.
                      format: int32
                      type: integer
                    subtracted:
                      description: How much has come off the size again.
                      format: int32
                      type: integer
                  required:
                  - name
                  - object
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              progress:
                description: Machines done, out of all.
                type: string
              removalCount:
                description: How many NodeRemovals it has named, which gives the next
                  its number.
                format: int32
                type: integer
              removals:
                description: The NodeRemovals of the batch that is under way. Each
                  is listed before it is created.
                items:
                  description: BatchRemoval is a NodeRemoval of a rotation's.
                  properties:
                    action:
                      description: Remove, or Replace for machines that are deleted
                        first.
                      enum:
                      - Remove
                      - Replace
                      - Drain
                      - DeletePool
                      - Adopt
                      type: string
                    name:
                      description: Its name.
                      type: string
                    pool:
                      description: The pool of its machines.
                      type: string
                    recorded:
                      description: Whether it has ended, and the rotation has recorded
                        how.
                      type: boolean
                    takesBack:
                      description: Whether those are machines that the rotation added
                        and no longer needs.
                      type: boolean
                    targets:
                      description: Its machines.
                      items:
                        description: Target names one machine or pool.
                        properties:
                          name:
                            description: The name. For a machine, its node's name
                              or its provider ID will do.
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
                      type: array
                      x-kubernetes-list-type: atomic
                    uid:
                      description: Its UID, once it is known to exist.
                      type: string
                  required:
                  - action
                  - name
                  - pool
                  - targets
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              since:
                description: Since when it has been waiting for that.
                format: date-time
                type: string
              waived:
                description: The guards that were waived.
                items:
                  description: Guard names a reason to refuse a removal.
                  type: string
                type: array
                x-kubernetes-list-type: atomic
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
