{{/* A user's name as a subject, in JSON. */}}
{{- define "user" }}
{{- if hasPrefix "system:serviceaccount:" . }}
{{- $parts := splitList ":" . }}
{{- dict "kind" "ServiceAccount" "namespace" (index $parts 2) "name" (index $parts 3) | toJson }}
{{- else }}
{{- dict "apiGroup" "rbac.authorization.k8s.io" "kind" "User" "name" . | toJson }}
{{- end }}
{{- end }}

{{/* The entries of roles.yaml for a role and a place, as rules in JSON. */}}
{{- define "rules" }}
{{- $scope := ternary "fleet" "namespace" (empty .namespace) }}
{{- $rules := list }}
{{- range $entry := .entries }}
{{- if and (has $.role .roles) (has $.place .in) (eq (.only | default $scope) $scope) }}
{{- $rules = append $rules (pick . "apiGroups" "resources" "verbs") }}
{{- range ternary $.resources (list) (not (empty .custom)) }}
{{- if not (regexMatch "^[a-z0-9-]+(\\.[a-z0-9-]+)+$" .) }}
{{- fail (printf "%q is not a type's plural with its API group, such as widgets.example.com" .) }}
{{- end }}
{{- $parts := splitn "." 2 . }}
{{- $rules = append $rules (dict "apiGroups" (list $parts._1) "resources" (list $parts._0) "verbs" $entry.verbs) }}
{{- end }}
{{- end }}
{{- end }}
{{- toJson $rules }}
{{- end }}

{{/* A role and its binding, from a name, rules and subjects, and perhaps a namespace and labels. */}}
{{- define "grant" }}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- $metadata := dict "name" .name }}
{{- with .namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
{{- with .labels }}{{ $_ := set $metadata "labels" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{ toJson $metadata }}
rules: {{ toJson .rules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{ toJson $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ toJson .name }}}
subjects: {{ toJson .subjects }}
{{- end }}

{{/* One of `grants`, as `karmada-gateway rbac` prints it. That has the reason for each object. */}}
{{- define "people" }}
{{- with omit . "entries" "confinement" "place" "role" "namespace" "users" "groups" "clusters" "resources" "team" }}
{{- fail (printf "a grant does not take %s; see values.yaml" (keys . | sortAlpha | join ", ")) }}
{{- end }}
{{- if not (has .role (list "viewer" "operator" "admin")) }}
{{- fail "a grant's role must be viewer, operator or admin" }}
{{- end }}
{{- if and (hasKey . "namespace") (or (empty .namespace) (eq .role "admin")) }}
{{- fail "leave namespace out of a grant for the whole fleet, as an admin's always is" }}
{{- end }}
{{- if regexMatch "^karmada-(system$|cluster$|es-)" (.namespace | default "") }}
{{- fail "a grant cannot be for a namespace of Karmada's own" }}
{{- end }}
{{- $subjects := list }}
{{- range .users }}{{ $subjects = append $subjects (include "user" . | fromJson) }}{{ end }}
{{- range .groups }}{{ $subjects = append $subjects (dict "apiGroup" "rbac.authorization.k8s.io" "kind" "Group" "name" .) }}{{ end }}
{{- if not $subjects }}
{{- fail "a grant needs users or groups" }}
{{- end }}
{{- $name := list "karmada-gateway" .role .namespace (and .team (printf "team.%s" .team)) | compact | join ":" }}
{{- $labels := dict "gateway.karmada.io/role" .role "resourcetemplate.karmada.io/claimed-by" "karmada-gateway" }}
{{- $wide := list }}
{{- $narrow := list }}
{{- range $rule := include "rules" . | fromJsonArray }}
{{- $isProxy := has "clusters/proxy" .resources }}
{{- if and $isProxy $.clusters }}{{ $_ := set $rule "resourceNames" $.clusters }}{{ end }}
{{- if or $isProxy (empty $.namespace) }}{{ $wide = append $wide $rule }}{{ else }}{{ $narrow = append $narrow $rule }}{{ end }}
{{- end }}
{{- if $narrow }}
{{- include "grant" (dict "name" $name "namespace" .namespace "labels" $labels "rules" $narrow "subjects" $subjects) }}
{{- end }}
{{- if $wide }}
{{- include "grant" (dict "name" $name "labels" $labels "rules" $wide "subjects" $subjects) }}
{{- end }}
{{- if and (eq .place "karmada") (eq .role "operator") .namespace }}
{{- $metadata := dict "name" (replace ":" "." $name) "labels" $labels }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{ toJson $metadata }}
spec: {{ toJson .confinement }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{ toJson $metadata }}
spec:
  policyName: {{ toJson $metadata.name }}
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ toJson .namespace }}}
{{- end }}
{{- if and (eq .place "member") (empty .users) }}
{{- $rule := dict "apiGroups" (list "") "resources" (list "users") "verbs" (list "impersonate") }}
{{- $impersonator := dict "kind" "ServiceAccount" "namespace" "karmada-cluster" "name" "karmada-impersonator" }}
{{- include "grant" (dict "name" (printf "%s:any.user" $name) "labels" $labels "rules" (list $rule) "subjects" (list $impersonator)) }}
{{- end }}
{{- end }}
