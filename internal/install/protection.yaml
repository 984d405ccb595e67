---
# Platforms delete through ServiceAccounts and other system: users. system:admin is the person who holds K3s's or RKE2's kubeconfig.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodeshed-control-plane-machines
  labels: {app.kubernetes.io/name: nodeshed}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [cluster.x-k8s.io]
      apiVersions: ["*"]
      operations: [DELETE]
      resources: [machines, machinesets, machinedeployments]
    - apiGroups: [cluster.x-k8s.io]
      apiVersions: ["*"]
      operations: [UPDATE]
      resources: [machinesets, machinedeployments]
  matchConditions:
  - name: by-a-person
    expression: "!request.userInfo.username.startsWith('system:') || request.userInfo.username == 'system:admin'"
  # nodeshed rehearses its own decrement as a dry run, and writes it with a marker.
  - name: deletes-machines
    expression: >-
      request.operation == 'DELETE' ||
      (object.?spec.?replicas.orValue(1) == 0 && !request.?dryRun.orValue(false) &&
      !object.metadata.?annotations.orValue({}).exists(key, key.startsWith('nodeshed.io/lowered.')))
  variables:
  - name: isMachine
    expression: "request.resource.resource == 'machines'"
  - name: labels
    expression: "variables.isMachine ? oldObject.metadata.?labels.orValue({}) : oldObject.?spec.?template.?metadata.?labels.orValue({})"
  - name: annotations
    expression: "oldObject.metadata.?annotations.orValue({})"
  - name: protected
    expression: "'cluster.x-k8s.io/control-plane' in variables.labels || 'rke.cattle.io/etcd-role' in variables.labels || 'rke.cattle.io/control-plane-role' in variables.labels"
  # An operator that runs outside the cluster has a person's name, and has marked the machine first.
  - name: excused
    expression: >-
      has(oldObject.metadata.deletionTimestamp) ||
      variables.annotations[?'nodeshed.io/unprotected'].orValue('').lowerAscii() == 'true' ||
      'nodeshed.io/commit' in variables.annotations ||
      'clusterctl.cluster.x-k8s.io/delete-for-move' in variables.annotations ||
      (!variables.isMachine && oldObject.?spec.?replicas.orValue(1) == 0)
  validations:
  - expression: "!variables.protected || variables.excused"
    reason: Forbidden
    messageExpression: >-
      oldObject.metadata.name +
      (variables.isMachine
      ? ' is an etcd or control-plane machine, and deleting it can destroy the cluster; run `nodeshed replace ' + oldObject.metadata.name
      : ' has etcd or control-plane machines, and deleting them can destroy the cluster; run `nodeshed delete-pool POOL') +
      ' -n ' + request.namespace + '`; in an emergency, annotate it with nodeshed.io/unprotected=true first'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nodeshed-control-plane-machines
  labels: {app.kubernetes.io/name: nodeshed}
spec:
  policyName: nodeshed-control-plane-machines
  validationActions: [Deny]
---
# This one holds for everyone: no controller has a reason to, and a deployment tool only passes a person's edit on.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodeshed-control-plane-pools
  labels: {app.kubernetes.io/name: nodeshed}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [provisioning.cattle.io]
      apiVersions: ["*"]
      operations: [UPDATE]
      resources: [clusters]
  variables:
  # Most of Rancher's fields may be null, and a pool without a quantity has one machine.
  - name: pools
    expression: >-
      [oldObject, object].map(c, c.?spec.orValue(null)).map(s, s == null ? null : s.?rkeConfig.orValue(null)).map(r,
      r == null || r.?machinePools.orValue(null) == null ? [] : r.machinePools.filter(p, p.?quantity.orValue(1) != 0))
  # A pool under a new name has none of the old machines.
  - name: lost
    expression: >-
      ['etcdRole', 'controlPlaneRole'].filter(role,
      variables.pools[0].exists(was, role in was && was[role] == true) &&
      !variables.pools[0].exists(was, role in was && was[role] == true &&
      variables.pools[1].exists(p, p.?name == was.?name && role in p && p[role] == true)))
  validations:
  - expression: >-
      size(variables.lost) == 0 || has(oldObject.metadata.deletionTimestamp) ||
      object.metadata.?annotations[?'nodeshed.io/unprotected'].orValue('').lowerAscii() == 'true'
    reason: Forbidden
    messageExpression: >-
      'this leaves cluster ' + object.metadata.name + ' no machine with ' + variables.lost[0] +
      ' of those that it has, which destroys it; to swap a machine, run `nodeshed replace MACHINE -n ' + request.namespace +
      '`; in an emergency, annotate the Cluster with nodeshed.io/unprotected=true first'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nodeshed-control-plane-pools
  labels: {app.kubernetes.io/name: nodeshed}
spec:
  policyName: nodeshed-control-plane-pools
  validationActions: [Deny]
