{{- /*
An upgrade deletes whatever the release had before. Its stored manifest is compressed, which a template cannot read,
so a release passes for ours if it has a Role of ours.
*/}}
{{- if and .Release.IsUpgrade .Chart.IsRoot (not .Values.replaceRelease) }}
{{- $last := lookup "v1" "Secret" .Release.Namespace (printf "sh.helm.release.v1.%s.v%d" .Release.Name (sub .Release.Revision 1)) }}
{{- $neverWorked := and (eq .Release.Revision 2) (eq (dig "metadata" "labels" "status" "" $last) "failed") }}
{{- if and $last (not $neverWorked) }}
{{- $isOurs := false }}
{{- range $namespace := list (include "nexus.namespace" .) "nexus-system" }}
{{- range (lookup "rbac.authorization.k8s.io/v1" "Role" $namespace "").items }}
{{- $marks := merge (dict) (.metadata.annotations | default dict) (.metadata.labels | default dict) }}
{{- if and (eq (get $marks "meta.helm.sh/release-name") $.Release.Name) (eq (get $marks "meta.helm.sh/release-namespace") $.Release.Namespace) }}
{{- $isOurs = or $isOurs (eq (get $marks "app.kubernetes.io/name") "nexus-sync") (hasKey $marks "nexus.sneaksanddata.com/shard") }}
{{- end }}
{{- end }}
{{- end }}
{{- if not $isOurs }}
{{- fail (printf "the release %q seems to be of another chart, and upgrading it would delete all that it installed; choose another name, such as nexus-sync. If it is of this chart, set replaceRelease=true" .Release.Name) }}
{{- end }}
{{- end }}
{{- end }}
