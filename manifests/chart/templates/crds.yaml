{{- $paths := list }}
{{- if and .Values.crds.install (eq .Values.role "controller") }}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}{{ $paths = append $paths $path }}{{ end }}
{{- end }}
{{- if and .Values.crds.mla (ne .Values.role "member") }}
{{- $paths = append $paths "files/mla/machinelearningalgorithms.yaml" }}
{{- end }}
{{- range $paths }}
---
{{ merge (dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep"))) ($.Files.Get . | fromYaml) | toYaml }}
{{- end }}
