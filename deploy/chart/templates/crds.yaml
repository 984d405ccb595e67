{{- /* Helm never upgrades a crds/ folder. Kept on uninstall, since deleting one with no operator would strand its objects. */}}
{{- range $path, $_ := .Files.Glob "files/nodeshed.io_*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $_ := set $crd.metadata.annotations "helm.sh/resource-policy" "keep" }}
---
{{ toYaml $crd }}
{{- end }}
