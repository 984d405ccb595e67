apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodeshed
  labels: {app.kubernetes.io/name: nodeshed}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodeshed}
subjects:
- {kind: ServiceAccount, name: nodeshed, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nodeshed
  namespace: {{ .Release.Namespace | quote }}
  labels: {app.kubernetes.io/name: nodeshed}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodeshed-lease
  namespace: {{ .Release.Namespace | quote }}
  labels: {app.kubernetes.io/name: nodeshed}
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nodeshed-lease
  namespace: {{ .Release.Namespace | quote }}
  labels: {app.kubernetes.io/name: nodeshed}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nodeshed-lease}
subjects:
- {kind: ServiceAccount, name: nodeshed, namespace: {{ .Release.Namespace | quote }}}
