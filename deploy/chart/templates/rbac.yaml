{{- if not (has .Values.render (list "host" "karmada" "member")) }}
{{- fail "render must be host, karmada or member" }}
{{- end }}
{{- $name := include "name" . }}
{{- $gateway := list (dict "kind" "User" "name" .Values.identity.user) }}
{{- if hasPrefix "system:serviceaccount:" .Values.identity.user }}
{{- $parts := splitList ":" .Values.identity.user }}
{{- $gateway = list (dict "kind" "ServiceAccount" "namespace" (index $parts 2) "name" (index $parts 3)) }}
{{- end }}
{{- $clusters := list "cluster.karmada.io" }}

{{- if eq .Values.render "karmada" }}
{{- $rules := list
  (dict "apiGroups" (list "") "resources" (list "users" "groups" "serviceaccounts") "verbs" (list "impersonate"))
  (dict "apiGroups" $clusters "resources" (list "clusters") "verbs" (list "list"))
  (dict "apiGroups" (list "policy.karmada.io") "resources" (list "propagationpolicies" "clusterpropagationpolicies" "overridepolicies" "clusteroverridepolicies" "clustertaintpolicies") "verbs" (list "get" "list"))
  (dict "apiGroups" (list "config.karmada.io") "resources" (list "resourceinterpretercustomizations" "resourceinterpreterwebhookconfigurations") "verbs" (list "get" "list"))
  (dict "apiGroups" (list "work.karmada.io") "resources" (list "resourcebindings" "clusterresourcebindings" "works") "verbs" (list "get" "list")) }}
{{- if .Values.cache.enabled }}
{{- $rules = append $rules (dict "apiGroups" $clusters "resources" (list "clusters/proxy") "verbs" (list "get")) }}
{{- end }}
{{- include "grant" (dict "name" $name "rules" $rules "subjects" $gateway) }}

{{- /* Karmada's proxy may impersonate a subject that has any verb on it, and no request uses `list`. */}}
{{- if and .Values.cache.enabled .Values.identity.groups }}
{{- $groups := list }}
{{- range .Values.identity.groups }}{{ $groups = append $groups (dict "kind" "Group" "name" .) }}{{ end }}
{{- $rule := dict "apiGroups" $clusters "resources" (list "clusters/proxy") "verbs" (list "list") }}
{{- include "grant" (dict "name" (printf "%s-groups" $name) "rules" (list $rule) "subjects" $groups) }}
{{- end }}
{{- end }}

{{- if and (eq .Values.render "member") .Values.cache.enabled }}
{{- $rules := list }}
{{- range $group, $resources := .Values.cache.resources }}
{{- $rules = append $rules (dict "apiGroups" (list $group) "resources" $resources "verbs" (list "list" "watch")) }}
{{- end }}
{{- include "grant" (dict "name" $name "rules" $rules "subjects" $gateway) }}
{{- end }}
