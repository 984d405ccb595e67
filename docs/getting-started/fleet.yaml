# The fleet of the tutorial. docs/internals/sandbox.md lists every field.
clusters:
- name: demo
  pools:
  - {name: frontend, replicas: 3}
  - {name: backend, replicas: 2}
  workloads:
  # Its PodDisruptionBudget lets one pod go at a time.
  - {name: web, namespace: apps, pool: frontend, preferredNode: frontend-2, replicas: 2, maxUnavailable: 1}
  # Its PodDisruptionBudget needs the only pod, so it can never allow an eviction.
  - {name: payments, namespace: apps, pool: backend, preferredNode: backend-1, replicas: 1, minAvailable: 1}
