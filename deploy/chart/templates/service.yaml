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
---
# Metrics take no token and name the members. A headless Service gets no address that a load balancer could publish.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "name" . }}-metrics
  labels: {{- include "selector" . | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 9090, targetPort: metrics}
{{- end }}
