{{- if eq .Values.render "host" }}
{{- if not (or .Values.tlsSecret .Values.allowPlainHttp) }}
{{- fail "set tlsSecret, or allowPlainHttp if TLS ends in front of the gateway" }}
{{- end }}
{{- if not (or .Values.oidc.issuer .Values.localKeySecret (contains "issuer" .Values.settings)) }}
{{- fail "set oidc.issuer and oidc.audience, or localKeySecret" }}
{{- end }}
{{- $scheme := ternary "HTTP" "HTTPS" (empty .Values.tlsSecret) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "name" . }}
  labels: {{- include "selector" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "selector" . | nindent 8 }}
      annotations: {{ toJson (merge (dict "checksum/settings" (include "settings" . | sha256sum)) .Values.podAnnotations) }}
    spec:
      # It needs nothing of the cluster that runs it.
      automountServiceAccountToken: false
      # A Service named karmada-gateway would otherwise add variables that look like settings.
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "selector" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: gateway
          image: "{{ required "set image.repository" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          args:
            - serve
            - --config=/etc/karmada-gateway/settings/settings.toml
            - --kubeconfig=/etc/karmada-gateway/karmada/kubeconfig
            - --listen=0.0.0.0:8080
            - --metrics-listen=0.0.0.0:9090
            - --log-format=json
            - --cache-memory={{ ternary .Values.cache.memory "0" .Values.cache.enabled }}
            - --cache-types={{ include "cacheTypes" . }}
            {{- if .Values.tlsSecret }}
            - --tls-cert=/etc/karmada-gateway/tls/tls.crt
            - --tls-key=/etc/karmada-gateway/tls/tls.key
            {{- else }}
            - --allow-plain-http
            {{- end }}
            {{- with .Values.oidc.issuer }}
            - {{ printf "--oidc-issuer=%s" . | quote }}
            - {{ required "set oidc.audience" $.Values.oidc.audience | printf "--oidc-audience=%v" | quote }}
            {{- with $.Values.oidc.clientId }}
            - {{ printf "--oidc-client-id=%v" . | quote }}
            {{- end }}
            {{- end }}
            {{- if .Values.localKeySecret }}
            - --local-key
            {{- end }}
          env:
            - name: KARMADA_GATEWAY_DATABASE_URL
              valueFrom:
                secretKeyRef: {name: {{ required "set databaseSecret" .Values.databaseSecret | quote }}, key: url}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: api, containerPort: 8080}
            - {name: metrics, containerPort: 9090}
          startupProbe:
            httpGet: {path: /healthz, port: api, scheme: {{ $scheme }}}
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: api, scheme: {{ $scheme }}}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: api, scheme: {{ $scheme }}}
            timeoutSeconds: 5
          lifecycle:
            # So that it is out of the Service before it stops listening.
            preStop:
              sleep: {seconds: 5}
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/karmada-gateway/settings}
            - {name: karmada, mountPath: /etc/karmada-gateway/karmada}
            {{- if .Values.tlsSecret }}
            - {name: tls, mountPath: /etc/karmada-gateway/tls}
            {{- end }}
            {{- if .Values.localKeySecret }}
            - {name: local-key, mountPath: /var/lib/karmada-gateway}
            {{- end }}
            {{- range $name, $_ := .Values.webhooks }}
            - {name: webhook-{{ sha256sum $name | trunc 12 }}, mountPath: /etc/karmada-gateway/webhooks/{{ $name }}}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - {name: settings, configMap: {name: {{ include "name" . }}}}
        - {name: karmada, secret: {secretName: {{ required "set kubeconfigSecret" .Values.kubeconfigSecret | quote }}}}
        {{- with .Values.tlsSecret }}
        - {name: tls, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- with .Values.localKeySecret }}
        - {name: local-key, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- range $name, $webhook := .Values.webhooks }}
        - name: webhook-{{ sha256sum $name | trunc 12 }}
          secret: {secretName: {{ required (printf "set webhooks.%s.secretName" $name) $webhook.secretName | quote }}}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
