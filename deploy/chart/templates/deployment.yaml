apiVersion: apps/v1
kind: Deployment
metadata:
  name: nodeshed
  namespace: {{ .Release.Namespace | quote }}
  labels: {app.kubernetes.io/name: nodeshed}
spec:
  replicas: 2
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: nodeshed}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: nodeshed
{{- if .Values.gardener }}
        networking.gardener.cloud/to-dns: allowed
        networking.gardener.cloud/to-runtime-apiserver: allowed
        networking.resources.gardener.cloud/to-all-shoots-kube-apiserver-tcp-443: allowed
{{- end }}
    spec:
      serviceAccountName: nodeshed
{{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
{{- with get $.Values $field }}
      {{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {app.kubernetes.io/name: nodeshed}
      containers:
      - name: operator
        image: {{ required "no image is published, so set image to one that `make dist` built" .Values.image | quote }}
        args:
        - operator
        - --lease-namespace={{ .Release.Namespace }}
        - --health-listen=:8081
        - --metrics-listen=:8080
{{- if or .Values.watchNamespaces .Values.selector }}
        - --lease-name=nodeshed
{{- end }}
{{- with .Values.watchNamespaces }}
        - --namespace={{ join "," . }}
{{- end }}
{{- with .Values.selector }}
        - {{ print "--selector=" . | toJson }}
{{- end }}
{{- if .Values.gardener }}
        - --gardener-internal
{{- end }}
{{- if .Values.ownNodes }}
        - --own-nodes
{{- end }}
{{- with .Values.retention }}
        - --retention={{ . }}
{{- end }}
{{- with .Values.notifySecret }}
        - --notify-secret={{ . }}
{{- end }}
{{- if .Values.autoscaler.cluster }}
        - --autoscaler-cluster={{ .Values.autoscaler.cluster }}
        - --autoscaler-listen=:8086
        - --autoscaler-tls-cert=/tls/tls.crt
        - --autoscaler-tls-key=/tls/tls.key
        - --autoscaler-client-ca=/tls/ca.crt
{{- end }}
        ports:
        - {name: metrics, containerPort: 8080}
        - {name: health, containerPort: 8081}
{{- if .Values.autoscaler.cluster }}
        - {name: provider, containerPort: 8086}
{{- end }}
        livenessProbe:
          httpGet: {path: /healthz, port: health}
          timeoutSeconds: 5
        readinessProbe:
          httpGet: {path: /readyz, port: health}
          timeoutSeconds: 5
        resources: {{ toJson .Values.resources }}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
{{- if .Values.autoscaler.cluster }}
        env:
        - name: POD_IP
          valueFrom: {fieldRef: {fieldPath: status.podIP}}
        volumeMounts:
        - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
      - name: tls
        secret: {secretName: provider-tls}
{{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: nodeshed
  namespace: {{ .Release.Namespace | quote }}
  labels: {app.kubernetes.io/name: nodeshed}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: nodeshed}
