{{- if .Values.ownNodes }}
{{ .Files.Get "files/own-nodes.yaml" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodeshed-own-nodes
  labels: {app.kubernetes.io/name: nodeshed}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodeshed-own-nodes}
subjects:
- {kind: ServiceAccount, name: nodeshed, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
