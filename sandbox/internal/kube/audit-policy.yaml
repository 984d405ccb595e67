# Every write that the sandbox's own parts did not make, for tests to judge by.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- level: None
  users: [sandbox, "system:apiserver"]
- level: Metadata
  verbs: [create, update, patch, delete, deletecollection]
