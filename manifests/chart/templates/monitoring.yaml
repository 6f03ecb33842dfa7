{{- $monitoring := .Values.monitoring | default dict }}
{{- if ne .Values.role "member" }}
{{- $labels := merge (include "nexus.labels" . | fromYaml) ($monitoring.labels | default dict) }}
{{- $metadata := dict "name" (include "nexus.name" .) "namespace" "nexus-system" "labels" $labels }}
{{- if $monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "nexus.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: http
{{- end }}
{{- if $monitoring.prometheusRule }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- toYaml $metadata | nindent 2 }}
spec: {{- .Files.Get "files/alerts.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "nexus.name" . }}-dashboard
  namespace: nexus-system
  labels: {{- merge (dict "grafana_dashboard" "1") $labels | toYaml | nindent 4 }}
data:
  nexus-sync.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
{{- end }}
