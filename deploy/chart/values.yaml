# The operator's image. None is published: `make dist` builds one for your own registry.
image: ""
imagePullSecrets: []

# The namespaces, and the label selector of the clusters, that the operator serves. Empty means all.
watchNamespaces: []
selector: ""

# Serve the cluster that the operator runs in, with the further rights for that. Set it on a cluster that manages no others.
ownNodes: false

# How long records are kept once they have ended, such as 90d. Empty leaves each its own expireAfter.
retention: ""

# The Secret, in the release's namespace, with the keys url and format of a webhook to notify.
notifySecret: ""

# Admission policies that deny a person's deletion of an etcd or control-plane Machine. They need Kubernetes 1.30.
protectControlPlane: false

# Reach Gardener's shoots inside the seed, with the pod labels that its network policies ask for.
gardener: false

autoscaler:
  # NAMESPACE/NAME of the cluster whose autoscaler to serve. It needs the Secret provider-tls.
  cluster: ""

# No limits by default: the caches grow with the fleet, and a pool stays paused while the operator restarts.
resources:
  requests: {cpu: 100m, memory: 128Mi}
nodeSelector: {kubernetes.io/os: linux}
tolerations: []
priorityClassName: ""
