---
# The operator's own rights. The end-to-end tests fail if it lacks one, or leaves one unused.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeshed
  labels: {app.kubernetes.io/name: nodeshed}
rules:
- apiGroups: [nodeshed.io]
  resources: [noderemovals, noderotations]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [nodeshed.io]
  resources: [clusterchanges]
  verbs: [get, list, watch, create, delete]
- apiGroups: [nodeshed.io]
  resources: [poolpolicies]
  verbs: [list, watch, patch, delete]
# For the removals that it creates for rotations and the autoscaler.
- apiGroups: [nodeshed.io]
  resources: [poolpolicies]
  verbs: [override-budgets, waive-guards, control-plane]
- apiGroups: [nodeshed.io]
  resources: [noderemovals/status, noderotations/status, poolpolicies/status, clusterchanges/status]
  verbs: [update]
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
- apiGroups: [cluster.x-k8s.io]
  resources: [machines, machinesets, machinedeployments]
  verbs: [get, list, watch, patch, delete]
- apiGroups: [cluster.x-k8s.io]
  resources: [clusters]
  verbs: [get, list, watch, patch]
- apiGroups: [cluster.x-k8s.io]
  resources: [machinepools, machinedrainrules]
  verbs: [list, watch]
- apiGroups: [controlplane.cluster.x-k8s.io]
  resources: [kubeadmcontrolplanes]
  verbs: [get, list, watch, patch]
# Each provider has a kind of machine template of its own, and RBAC matches no pattern but this.
- apiGroups: [infrastructure.cluster.x-k8s.io]
  resources: ["*"]
  verbs: [get]
- apiGroups: [provisioning.cattle.io]
  resources: [clusters]
  verbs: [get, list, watch, patch]
- apiGroups: [machine.sapcloud.io]
  resources: [machines, machinedeployments]
  verbs: [get, list, watch, patch, delete]
- apiGroups: [machine.sapcloud.io]
  resources: [machinesets]
  verbs: [list, watch, patch]
- apiGroups: [machine.sapcloud.io]
  resources: [machineclasses]
  verbs: [get]
- apiGroups: [extensions.gardener.cloud]
  resources: [workers]
  verbs: [list, watch]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list]
- apiGroups: [""]
  resources: [events]
  verbs: [create]
---
# For people who may look. It reads no Secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeshed-viewer
  labels: {app.kubernetes.io/name: nodeshed}
rules:
- apiGroups: [nodeshed.io]
  resources: [noderemovals, noderotations, poolpolicies, clusterchanges]
  verbs: [get, list, watch]
- apiGroups: [cluster.x-k8s.io]
  resources: [clusters, machines, machinesets, machinedeployments, machinepools, machinedrainrules]
  verbs: [get, list, watch]
- apiGroups: [controlplane.cluster.x-k8s.io]
  resources: [kubeadmcontrolplanes]
  verbs: [get, list, watch]
- apiGroups: [provisioning.cattle.io]
  resources: [clusters]
  verbs: [get, list, watch]
- apiGroups: [machine.sapcloud.io]
  resources: [machines, machinesets, machinedeployments]
  verbs: [get, list, watch]
- apiGroups: [extensions.gardener.cloud]
  resources: [workers]
  verbs: [get, list, watch]
- apiGroups: [karpenter.sh]
  resources: [nodepools, nodeclaims]
  verbs: [get, list, watch]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [list, watch]
---
# For people who may remove machines. They only ask: the guards stand between them and every machine.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeshed-operator
  labels: {app.kubernetes.io/name: nodeshed}
rules:
- apiGroups: [nodeshed.io]
  resources: [noderemovals, noderotations, poolpolicies, clusterchanges]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [nodeshed.io]
  resources: [poolpolicies]
  verbs: [override-budgets, waive-guards, control-plane, delete-pool]
- apiGroups: [cluster.x-k8s.io]
  resources: [clusters, machines, machinesets, machinedeployments, machinepools, machinedrainrules]
  verbs: [get, list, watch]
- apiGroups: [controlplane.cluster.x-k8s.io]
  resources: [kubeadmcontrolplanes]
  verbs: [get, list, watch]
- apiGroups: [provisioning.cattle.io]
  resources: [clusters]
  verbs: [get, list, watch]
- apiGroups: [machine.sapcloud.io]
  resources: [machines, machinesets, machinedeployments]
  verbs: [get, list, watch]
- apiGroups: [extensions.gardener.cloud]
  resources: [workers]
  verbs: [get, list, watch]
- apiGroups: [karpenter.sh]
  resources: [nodepools, nodeclaims]
  verbs: [get, list, watch]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [list, watch]
---
# For people who may remove machines as far as the policies let them. They can change no policy, and delete no record.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeshed-remover
  labels: {app.kubernetes.io/name: nodeshed}
rules:
- apiGroups: [nodeshed.io]
  resources: [noderemovals, noderotations]
  verbs: [get, list, watch, create, patch]
- apiGroups: [nodeshed.io]
  resources: [clusterchanges]
  verbs: [get, list, watch, create]
- apiGroups: [nodeshed.io]
  resources: [poolpolicies]
  verbs: [get, list, watch]
- apiGroups: [cluster.x-k8s.io]
  resources: [clusters, machines, machinesets, machinedeployments, machinepools, machinedrainrules]
  verbs: [get, list, watch]
- apiGroups: [controlplane.cluster.x-k8s.io]
  resources: [kubeadmcontrolplanes]
  verbs: [get, list, watch]
- apiGroups: [provisioning.cattle.io]
  resources: [clusters]
  verbs: [get, list, watch]
- apiGroups: [machine.sapcloud.io]
  resources: [machines, machinesets, machinedeployments]
  verbs: [get, list, watch]
- apiGroups: [extensions.gardener.cloud]
  resources: [workers]
  verbs: [get, list, watch]
- apiGroups: [karpenter.sh]
  resources: [nodepools, nodeclaims]
  verbs: [get, list, watch]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [list, watch]
