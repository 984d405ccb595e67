# The fleet of `make demo`. docs/internals/sandbox.md lists every field.
clusters:
- name: prod
  pools:
  - {name: general, replicas: 5, zones: [zone-a, zone-b], shutdownTime: 1s}
  - {name: storage, replicas: 4, memory: 64Gi, shutdownTime: 1s}
  - {name: mixed, replicas: 3, zones: [zone-a, zone-b], shutdownTime: 1s}
  workloads:
  - {name: storefront, namespace: shop, pool: general, replicas: 10, cpu: 500m, maxUnavailable: 1, startTime: 1s, stopTime: 500ms}
  - {name: checkout, namespace: shop, pool: general, replicas: 5, cpu: 500m, minAvailable: 4, startTime: 2s, stopTime: 500ms}
  - {name: thumbnails, namespace: shop, pool: general, replicas: 10, emptyDir: true, startTime: 1s, stopTime: 1s}
  - {name: postgres, namespace: data, kind: StatefulSet, pool: storage, replicas: 4, cpu: 2, memory: 16Gi, volumes: 1, maxUnavailable: 1, startTime: 2s, stopTime: 1s}
  - {name: node-exporter, namespace: monitoring, kind: DaemonSet}
  # One of each kind that makes a drain hard, with a pod on mixed-1. The demo plans that node's removal.
  - {name: wiki, <<: &mixed {namespace: apps, pool: mixed, preferredNode: mixed-1}, replicas: 1, strategy: Recreate, gracePeriod: 6h}
  - {name: cache, <<: *mixed, replicas: 1, podAffinity: {workload: wiki}, memoryEmptyDir: true}
  - {name: api, <<: *mixed, replicas: 2, topologySpread: zone, autoscaler: {maxReplicas: 4}}
  - {name: consumer, <<: *mixed, replicas: 2, podAntiAffinity: {}, autoscaler: {kind: KEDA, maxReplicas: 4}}
  - {name: ingress, <<: *mixed, replicas: 1, hostPort: 443, loadBalancer: Local}
  - {name: search, <<: *mixed, kind: StatefulSet, replicas: 1, volumes: 1, localVolumes: true}
  - {name: report, <<: *mixed, kind: Job, backoffLimit: 0, annotations: {karpenter.sh/do-not-disrupt: "true"}}
  - {name: debug, <<: *mixed, kind: Pod}
  - {name: logs, <<: *mixed, kind: DaemonSet, hostPath: /var/log, annotations: {cluster-autoscaler.kubernetes.io/enable-ds-eviction: "true"}}
  # Stand-ins for operators.
  - {name: events, <<: *mixed, namespace: kafka, kind: Strimzi, replicas: 3, topologySpread: zone, moveTime: 2s}
  - {name: desktop, <<: *mixed, namespace: vms, kind: KubeVirt, moveTime: 3s}
  - {name: gpu, <<: *mixed, namespace: vms, kind: KubeVirt, notMigratable: true}
  - {name: orders, <<: *mixed, namespace: data, kind: CloudNativePG, replicas: 2, podAntiAffinity: {}, moveTime: 2s}
  - {name: longhorn, namespace: longhorn-system, kind: Longhorn, pool: mixed}
- name: staging
  pools:
  - {name: sandpit, replicas: 1}
  - {name: spare, kind: MachineSet, replicas: 2}
  workloads:
  # One replica under minAvailable 1: no drain can evict it.
  - {name: billing, namespace: shop, replicas: 1, minAvailable: 1, startTime: 2s}
- name: edge
  namespace: fleet-default
  kind: Rancher
  pools:
  - {name: etcd, roles: [etcd], replicas: 3, drainBeforeDelete: true, shutdownTime: 1s}
  - {name: control, roles: [control-plane], replicas: 2, drainBeforeDelete: true, shutdownTime: 1s}
  - {name: worker, replicas: 3, drainBeforeDelete: true, shutdownTime: 1s}
  workloads:
  - {name: gateway, namespace: edge, pool: worker, replicas: 3, maxUnavailable: 1, startTime: 1s, stopTime: 500ms}
- name: garden
  kind: Gardener
  sharesAPIServerWith: edge
  pools:
  - {name: batch, replicas: 3, minSize: 1, maxSize: 5, shutdownTime: 1s}
