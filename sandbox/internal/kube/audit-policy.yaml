# Every write that the sandbox's own parts did not make, and what ServiceAccounts read, for tests to judge by.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- level: None
  users: ["system:serviceaccount:sandbox:components", "system:apiserver"]
- level: Metadata
  verbs: [create, update, patch, delete, deletecollection]
- level: None
  nonResourceURLs: ["*"]
# These reads would be most of the log. They show in every namespace but the two that tests keep busiest.
- level: None
  namespaces: [default, garden]
  verbs: [list]
  resources:
  - {group: nodeshed.io, resources: [noderemovals, noderotations, poolpolicies]}
  - {group: cluster.x-k8s.io, resources: [clusters, machines, machinesets, machinedeployments, machinepools, machinedrainrules]}
  - {group: controlplane.cluster.x-k8s.io, resources: [kubeadmcontrolplanes]}
  - {group: provisioning.cattle.io, resources: [clusters]}
  - {group: machine.sapcloud.io, resources: [machines, machinesets, machinedeployments]}
  - {group: extensions.gardener.cloud, resources: [workers]}
- level: None
  namespaces: [default, garden]
  verbs: [get]
  resources:
  - {group: nodeshed.io, resources: [noderemovals]}
  - {group: cluster.x-k8s.io, resources: [clusters, machines, machinedeployments]}
- level: Metadata
  userGroups: ["system:serviceaccounts"]
