---
# It signs for kubectl, GitOps tools and older clients. A write that it cannot sign goes through unsigned.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: nodeshed-authors
  labels: {app.kubernetes.io/name: nodeshed}
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
    - apiGroups: [nodeshed.io]
      apiVersions: ["*"]
      operations: [CREATE, UPDATE]
      resources: [noderemovals, noderotations, clusterchanges, poolpolicies]
  matchConditions:
  - name: writes-the-spec
    expression: "has(object.spec) && (oldObject == null || object.spec != oldObject.spec)"
  variables:
  - name: isPolicy
    expression: "request.resource.resource == 'poolpolicies'"
  # The API server raises the generation only after this has run.
  - name: generation
    expression: "oldObject == null ? 1 : oldObject.metadata.generation + 1"
  - name: earlier
    expression: "oldObject == null ? [] : oldObject.spec.?authors.orValue([]).filter(a, a.generation > variables.generation - 8)"
  - name: requester
    expression: "oldObject == null ? request.userInfo.username : oldObject.spec.?requestedBy.orValue('')"
  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: >-
        variables.isPolicy ? [] : [JSONPatch{op: 'add', path: '/spec/authors', value: dyn(variables.earlier) +
        dyn([{'user': dyn(request.userInfo.username), 'groups': dyn(request.userInfo.groups), 'generation': dyn(variables.generation)}])}]
  - patchType: JSONPatch
    jsonPatch:
      expression: >-
        variables.isPolicy || has(object.spec.requestedBy) || size(variables.requester) == 0 || size(variables.requester) > 253 ? [] :
        [JSONPatch{op: 'add', path: '/spec/requestedBy', value: variables.requester}]
  - patchType: JSONPatch
    jsonPatch:
      expression: >-
        !variables.isPolicy ? [] :
        (has(object.metadata.annotations) ? [] : [JSONPatch{op: 'add', path: '/metadata/annotations', value: {}}]) +
        [JSONPatch{op: 'add', path: '/metadata/annotations/nodeshed.io~1changed-by', value: string(variables.generation) + ' ' + request.userInfo.username}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: nodeshed-authors
  labels: {app.kubernetes.io/name: nodeshed}
spec:
  policyName: nodeshed-authors
