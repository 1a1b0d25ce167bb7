{{/* For the controller, which serves the metrics and judges canaries. */}}
{{- define "fissile.prometheusEnv" }}
- {name: FISSILE_METRICS_HOST, value: $(POD_IP)}
- {name: FISSILE_METRICS_PORT, value: "8080"}
{{- if .Values.prometheus.enabled }}
- {name: FISSILE_PROMETHEUS_URL, value: "http://prometheus.{{ .Release.Namespace }}.svc:9090"}
{{- else if .Values.prometheus.serviceEndpoint }}
- {name: FISSILE_PROMETHEUS_URL, value: {{ quote .Values.prometheus.serviceEndpoint }}}
{{- end }}
{{- end }}

{{- define "fissile.prometheus.container" -}}
args:
  - --config.file=/config/prometheus.yaml
  - --storage.tsdb.path=/data
  - --storage.tsdb.retention.time={{ .Values.prometheus.retentionDays | int }}d
{{- end }}

{{- define "fissile.prometheus.config" -}}
global:
  scrape_interval: {{ .Values.prometheus.scrapeSeconds | int }}s
rule_files: [/config/rules.yaml]
scrape_configs:
  - job_name: fissile
    static_configs:
      - targets: ["metrics.{{ .Release.Namespace }}.svc:8080"]
{{ end }}
---
# Every controller gives the same totals, so Prometheus scrapes this and not their pods.
apiVersion: v1
kind: Service
metadata:
  name: metrics
  labels: {{- include "fissile.selector" "metrics" | nindent 4 }}
spec:
  selector: {{- include "fissile.selector" "controller" | nindent 4 }}
  ports:
    - {name: metrics, port: 8080}
{{- with .Values.serviceMonitor }}
{{- if .enabled }}
{{- if not ($.Capabilities.APIVersions.Has "monitoring.coreos.com/v1") }}
{{- fail "serviceMonitor.enabled needs the Prometheus Operator; install it first, or give `helm template` --api-versions monitoring.coreos.com/v1" }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: fissile-{{ $.Release.Namespace }}
  namespace: {{ .namespace | default $.Release.Namespace | quote }}
  {{- with .additionalServiceMonitorLabels }}
  labels:
    {{- range $key, $value := . }}
    {{ quote $key }}: {{ include "fissile.text" $value }}
    {{- end }}
  {{- end }}
spec:
  jobLabel: app.kubernetes.io/name
  namespaceSelector:
    matchNames: [{{ quote $.Release.Namespace }}]
  selector:
    matchLabels: {{- include "fissile.selector" "metrics" | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ $.Values.prometheus.scrapeSeconds | int }}s
      # Makes one target of all the controllers, or every total would count once for each.
      relabelings:
        - {action: replace, targetLabel: __address__, replacement: "metrics.{{ $.Release.Namespace }}.svc:8080"}
        - {action: labeldrop, regex: pod}
{{- end }}
{{- end }}
{{- with .Values.prometheus }}
{{- if .enabled }}
{{- if .serviceEndpoint }}
{{- fail "prometheus.enabled installs a Prometheus, and prometheus.serviceEndpoint names an existing one; set only one" }}
{{- end }}
{{- $config := dict "prometheus.yaml" (include "fissile.prometheus.config" $) "rules.yaml" (.rules | default "groups: []") }}
{{- include "fissile.database" (dict "root" $ "name" "prometheus" "port" 9090 "probe" "/-/ready" "config" $config "container" (include "fissile.prometheus.container" $)) }}
{{- end }}
{{- end }}
