{{- define "name" -}}
{{ ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) (contains .Chart.Name .Release.Name) | trunc 50 | trimSuffix "-" }}
{{- end }}

{{- define "selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "cacheTypes" -}}
{{- $types := list }}
{{- range $group, $resources := .Values.cache.resources }}
{{- range $resources }}{{ $types = append $types (printf "%s.%s" . $group | trimSuffix ".") }}{{ end }}
{{- end }}
{{- join "," $types }}
{{- end }}

{{/* A ClusterRole and its binding, from a name, rules and subjects. */}}
{{- define "grant" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .name }}
rules: {{ toJson .rules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ .name }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ .name }}}
subjects: {{ toJson .subjects }}
{{- end }}
