{{- if .Values.autoscaler.cluster }}
# Only the leader listens. Headless, the name gives both pods, and a client that one refuses tries the other.
apiVersion: v1
kind: Service
metadata:
  name: nodeshed-provider
  namespace: {{ .Release.Namespace | quote }}
  labels: {app.kubernetes.io/name: nodeshed}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: nodeshed}
  ports:
  - {name: grpc, port: 8086}
{{- end }}
