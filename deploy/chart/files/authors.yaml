---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodeshed-authors
  labels: {app.kubernetes.io/name: nodeshed}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [nodeshed.io]
      apiVersions: ["*"]
      operations: [CREATE, UPDATE]
      resources: [noderemovals, noderotations, clusterchanges, poolpolicies]
  variables:
  - name: me
    expression: "request.userInfo.username"
  - name: requester
    expression: "object.spec.?requestedBy.orValue('')"
  - name: ours
    expression: "authorizer.group('nodeshed.io').resource(request.resource.resource).namespace(request.namespace)"
  # It is known by its right to write a status, with which anyone could forge a record.
  - name: isOperator
    expression: "variables.ours.subresource('status').check('update').allowed()"
  # The operator writes these in the name of whoever caused them.
  - name: passedOn
    expression: >-
      ('nodeshed.io/rotation' in object.metadata.?labels.orValue({}) || variables.requester.startsWith('PoolPolicy ') ||
      object.spec.?action.orValue('') == 'Policy') && variables.isOperator
  - name: changedBy
    expression: "object.metadata.?annotations[?'nodeshed.io/changed-by'].orValue('')"
  validations:
  - expression: "oldObject != null || variables.requester in ['', variables.me] || variables.passedOn"
    messageExpression: "'spec.requestedBy must be your own name, ' + variables.me + ', or be left out'"
  - expression: "oldObject == null || variables.requester == oldObject.spec.?requestedBy.orValue('')"
    message: "spec.requestedBy cannot be added, changed or taken away"
  - expression: >-
      object.spec.?authors.orValue([]).all(a, (oldObject != null && a in oldObject.spec.?authors.orValue([])) ||
      (a.user == variables.me && a.generation == object.metadata.generation && a.?groups.orValue([]).all(g, g in request.userInfo.groups)))
    message: "spec.authors takes only your own name and groups, for this generation; leave it out, or try again if someone else has just edited it"
  - expression: >-
      variables.changedBy in ['', string(object.metadata.generation) + ' ' + variables.me] ||
      (oldObject != null && variables.changedBy == oldObject.metadata.?annotations[?'nodeshed.io/changed-by'].orValue(''))
    message: "the annotation nodeshed.io/changed-by takes only your own name, for this generation; leave it out"
  - expression: >-
      object.metadata.?annotations[?'nodeshed.io/rotation'].orValue('') ==
      (oldObject == null ? '' : oldObject.metadata.?annotations[?'nodeshed.io/rotation'].orValue('')) || variables.isOperator
    message: "the annotation nodeshed.io/rotation is the operator's; leave it out"
  - expression: >-
      object.spec.?action.orValue('') != 'Policy' || oldObject != null || variables.isOperator ||
      authorizer.group('nodeshed.io').resource('poolpolicies').namespace(request.namespace).check('delete').allowed()
    message: "only someone who may delete PoolPolicies can record that"
  # The operator deletes a record that has expired, and the garbage collector one whose owner does not exist.
  - expression: >-
      oldObject == null || (object.metadata.?ownerReferences.orValue([]).all(o, o in oldObject.metadata.?ownerReferences.orValue([])) &&
      (!has(object.spec.expireAfter) || (has(oldObject.spec.expireAfter) && duration(object.spec.expireAfter) >= duration(oldObject.spec.expireAfter)))) ||
      variables.ours.name(request.name).check('delete').allowed()
    message: "only someone who may delete it can give it an owner, or have it expire sooner"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nodeshed-authors
  labels: {app.kubernetes.io/name: nodeshed}
spec:
  policyName: nodeshed-authors
  validationActions: [Deny]
