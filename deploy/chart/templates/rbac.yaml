{{- if not (has .Values.render (list "host" "karmada" "member")) }}
{{- fail "render must be host, karmada or member" }}
{{- end }}
{{- $name := include "name" . }}
{{- $place := .Values.render }}
{{- $entries := .Files.Get "roles.yaml" | fromYamlArray }}
{{- $gateway := list (include "user" .Values.identity.user | fromJson) }}
{{- $clusters := list "cluster.karmada.io" }}

{{- if eq $place "karmada" }}
{{- $rules := include "rules" (dict "entries" $entries "role" "gateway" "place" $place) | fromJsonArray }}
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

{{- if and (eq $place "member") .Values.cache.enabled }}
{{- $rules := list }}
{{- range list .Values.cache.resources .Values.cache.companions }}
{{- range $group, $resources := . }}
{{- $rules = append $rules (dict "apiGroups" (list $group) "resources" $resources "verbs" (list "list" "watch")) }}
{{- end }}
{{- end }}
{{- include "grant" (dict "name" $name "rules" $rules "subjects" $gateway) }}
{{- end }}

{{- if ne $place "host" }}
{{- range .Values.grants }}
{{- include "people" (merge (dict "entries" $entries "confinement" ($.Files.Get "confinement.yaml" | fromYaml) "place" $place) .) }}
{{- end }}
{{- end }}
