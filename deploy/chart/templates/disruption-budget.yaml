{{- if eq .Values.render "host" }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "name" . }}
  labels: {{- include "selector" . | nindent 4 }}
spec:
  maxUnavailable: 1
  # All replicas are unready while the control plane is down, and that must not block a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "selector" . | nindent 6 }}
{{- end }}
