# The operator's image. None is published: `make dist` builds one for your own registry.
image: ""
imagePullSecrets: []

autoscaler:
  # NAMESPACE/NAME of the cluster whose autoscaler to serve. It needs the Secret provider-tls.
  cluster: ""

# No limits by default: the caches grow with the fleet, and a pool stays paused while the operator restarts.
resources:
  requests: {cpu: 100m, memory: 128Mi}
nodeSelector: {kubernetes.io/os: linux}
tolerations: []
priorityClassName: ""
