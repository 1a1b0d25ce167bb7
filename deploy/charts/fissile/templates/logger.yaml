{{- define "fissile.logger.env" -}}
- {name: FISSILE_LOGGER_NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
- {name: FISSILE_LOGGER_NAMESPACES, value: {{ include "fissile.functionNamespaces" . | quote }}}
- {name: FISSILE_LOG_RATE, value: {{ .Values.logger.rate | int | quote }}}
{{- include "fissile.influxdbEnv" . }}
{{- end }}

{{- define "fissile.logger.rules" -}}
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch]
{{- end }}

{{- with .Values.logger }}
{{- if ($.Values.restore).enabled }}
{{- else if .enabled }}
{{- $logger := dict "root" $ "name" "logger" "usesApi" true "env" (include "fissile.logger.env" $) }}
{{- $_ := set $logger "mount" "{name: pods, mountPath: /var/log/pods, readOnly: true}" }}
{{- $_ := set $logger "privileged" .enableSecurityContext }}
{{- include "fissile.serviceAccount" $logger }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: logger
  labels: {{- include "fissile.selector" "logger" | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "fissile.selector" "logger" | nindent 6 }}
  template:
    metadata: {{- include "fissile.podMetadata" (list $ "logger") | nindent 6 }}
    spec:
      serviceAccountName: fissile-logger
      {{- include "fissile.pod" (list $ "logger") | nindent 6 }}
      volumes:
        {{- include "fissile.volumes" $logger | nindent 8 }}
        - {name: pods, hostPath: {path: {{ quote .podLogsDir }}, type: Directory}}
      containers:
        {{- include "fissile.container" $logger | nindent 8 }}
{{- range include "fissile.functionNamespaces" $ | fromJsonArray }}
{{- include "fissile.grant" (dict "root" $ "name" "logger" "namespace" . "rules" (include "fissile.logger.rules" $)) }}
{{- end }}
{{- else if or $.Values.influxdb.enabled $.Values.influxdb.url }}
{{- fail "it is the logger that writes to InfluxDB; set logger.enabled, or leave influxdb out" }}
{{- end }}
{{- end }}
