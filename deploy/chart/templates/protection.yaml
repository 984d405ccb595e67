{{- if .Values.protectControlPlane }}
{{ .Files.Get "files/protection.yaml" }}
{{- end }}
