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

{{/* The TOML file. A webhook's URL and secret stay in their Secret, and it names only their files. */}}
{{- define "settings" -}}
{{ .Values.settings }}
{{- range $name, $webhook := .Values.webhooks }}
{{- if not (regexMatch "^[A-Za-z0-9_-]+$" $name) }}
{{- fail "a webhook's name may have only letters, digits, - and _" }}
{{- end }}
{{- with omit $webhook "secretName" "format" "signed" "privateCa" "events" "source" "timeout" "allowPlainHttp" }}
{{- fail (printf "webhooks.%s does not take %s; see values.yaml" $name (keys . | sortAlpha | join ", ")) }}
{{- end }}
{{- $folder := printf "/etc/karmada-gateway/webhooks/%s" $name }}

[webhooks.{{ $name }}]
url-file = "{{ $folder }}/url"
{{- if or $webhook.signed (ne ($webhook.format | default "") "text") }}
secret-file = "{{ $folder }}/secret"
{{- end }}
{{- if $webhook.privateCa }}
ca-file = "{{ $folder }}/ca.crt"
{{- end }}
{{- range $key, $value := pick $webhook "format" "events" "source" "timeout" "allowPlainHttp" }}
{{ kebabcase $key }} = {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}
