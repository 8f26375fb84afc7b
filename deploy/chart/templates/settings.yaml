{{- if eq .Values.render "host" }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "name" . }}
  labels: {{- include "selector" . | nindent 4 }}
data:
  settings.toml: {{ include "settings" . | toJson }}
{{- end }}
