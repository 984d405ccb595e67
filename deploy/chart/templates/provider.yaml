{{- if .Values.autoscaler.cluster }}
# A standby passes connections on to the leader. Headless, the name gives both pods, so a client can try the other if one is down.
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
