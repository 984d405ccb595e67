# Example Prometheus rules. docs/reference/metrics.md describes the metrics.
groups:
- name: nodeshed
  rules:
  - alert: NodeshedHasNoLeader
    expr: |
      max by (job) (nodeshed_leader) == 0 or absent(nodeshed_leader)
      or (max by (job) (max_over_time(nodeshed_leader[1d])) unless max by (job) (nodeshed_leader))
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: No nodeshed operator is at work
      description: Removals wait, and so do deletions that a PoolPolicy adopts. Look at the operator's log and its lease.

  - alert: NodeshedPoolHeld
    # Without the instance, a change of leader does not restart the half hour.
    expr: max by (cluster_namespace, cluster_name, pool) (max_over_time(nodeshed_pool_held[2m])) == 1
    for: 30m
    labels: {severity: critical}
    annotations:
      summary: Pool {{ $labels.pool }} of cluster {{ $labels.cluster_name }} has been paused or fenced for 30 minutes
      description: It may not grow or roll out meanwhile. Run `nodeshed doctor -n {{ $labels.cluster_namespace }} --cluster {{ $labels.cluster_name }}`.

  - alert: NodeshedRemovalBlocked
    expr: nodeshed_blocker_longest_seconds > 1800
    labels: {severity: warning}
    annotations:
      summary: A removal in cluster {{ $labels.cluster_name }} has been blocked for {{ $value | humanizeDuration }}, by the cause {{ $labels.cause }}
      description: "`nodeshed get removals -n {{ $labels.cluster_namespace }}` names it, and `nodeshed status` gives the way out."

  - alert: NodeshedMachineSlowToGo
    expr: nodeshed_machine_longest_in_state_seconds{state="Deleting"} > 3600
    labels: {severity: warning}
    annotations:
      summary: A machine of cluster {{ $labels.cluster_name }} has been deleting for {{ $value | humanizeDuration }}
      description: "`nodeshed status` says what its machine controller waits for."

  - alert: NodeshedRemovalFailed
    expr: time() - nodeshed_removal_last_finished_timestamp_seconds{outcome="Failed"} < 3600
    labels: {severity: warning}
    annotations:
      summary: A removal in cluster {{ $labels.cluster_name }} has failed in the last hour
      description: "`nodeshed get removals -n {{ $labels.cluster_namespace }}` gives the reason."

  - alert: NodeshedRotationBlocked
    expr: nodeshed_rotation_blocker_longest_seconds > 1800
    labels: {severity: warning}
    annotations:
      summary: A rotation in cluster {{ $labels.cluster_name }} has been blocked for {{ $value | humanizeDuration }}, by the cause {{ $labels.cause }}
      description: "Its pool may be above its size meanwhile. `nodeshed get rotations -n {{ $labels.cluster_namespace }}` names it, and `nodeshed status` gives the way out."

  - alert: NodeshedMaintenanceOverdue
    expr: nodeshed_maintenance_nodes{overdue="true"} > 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: A node of cluster {{ $labels.cluster_name }} is not ready at the end of its maintenance
      description: "It stays cordoned, and no health check replaces it. `nodeshed get machines -n {{ $labels.cluster_namespace }}` names it."

  - alert: NodeshedClusterUnreachable
    expr: max by (cluster_namespace, cluster_name) (max_over_time(nodeshed_cluster_reachable[2m])) == 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: The operator cannot reach cluster {{ $labels.cluster_name }}
      description: Its removals wait. Check the cluster's API server and its kubeconfig Secret.

  - alert: NodeshedBudgetOverridden
    expr: increase(nodeshed_budget_overrides_total[15m]) > 0
    labels: {severity: info}
    annotations:
      summary: A removal took pods down past their disruption budgets, as its settings asked
      description: "`kubectl get events -A --field-selector reason=BudgetOverridden` names the pods."
