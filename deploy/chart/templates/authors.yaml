{{- if semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}
{{ .Files.Get "files/authors.yaml" }}
{{- end }}
{{- if semverCompare ">=1.36.0-0" .Capabilities.KubeVersion.Version }}
{{ .Files.Get "files/stamps.yaml" }}
{{- end }}
