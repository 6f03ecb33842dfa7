{{- if eq .Values.role "controller" }}
{{- range $name := list "viewer" "author" "operator" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nexus-{{ $name }}
  namespace: {{ include "nexus.namespace" $ | quote }}
  labels:
    app.kubernetes.io/name: nexus-sync
rules:
  {{- $verbs := eq $name "viewer" | ternary "get, list, watch" "get, list, watch, create, update, patch, delete" }}
  {{- include "nexus.algorithmRules" (list $ $verbs) | nindent 2 }}
  - apiGroups: [nexus.sneaksanddata.com]
    resources: [fleets, shards, shardreports, partitions, partitionsets, dependencyindexes, rollouts, rolloutpolicies]
    verbs: [get, list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [get, list, watch]
  {{- if eq $name "author" }}
  - apiGroups: [nexus.sneaksanddata.com]
    resources: [fleets]
    resourceNames: [algorithm-pauses]
    verbs: [create, patch]
  {{- end }}
  {{- if eq $name "operator" }}
  - apiGroups: [nexus.sneaksanddata.com]
    resources: [shards]
    verbs: [patch]
  - apiGroups: [nexus.sneaksanddata.com]
    resources: [rollouts]
    verbs: [create, patch]
  - apiGroups: [nexus.sneaksanddata.com]
    resources: [fleets, partitions, partitionsets, rolloutpolicies]
    verbs: [create, update, patch, delete]
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [{{ include "nexus.namespace" $ | quote }}]
    verbs: [get]
  {{- end }}
{{- end }}
{{- end }}
