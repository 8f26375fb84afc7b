{{- if eq .Values.render "host" }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "name" . }}
  labels: {{- include "selector" . | nindent 4 }}
spec:
  selector: {{- include "selector" . | nindent 4 }}
  ports:
    - {name: api, port: 8080, targetPort: api}
    - {name: metrics, port: 9090, targetPort: metrics}
{{- end }}
