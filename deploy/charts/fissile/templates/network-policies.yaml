{{/* A list with one peer. Takes the root and a component's name. */}}
{{- define "fissile.fromComponent" -}}
- namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: {{ quote (first .).Release.Namespace }}}
  podSelector:
    matchLabels: {{- include "fissile.selector" (last .) | nindent 6 }}
{{- end }}

{{- define "fissile.fromFunctions" -}}
- namespaceSelector:
    matchExpressions:
      - {key: kubernetes.io/metadata.name, operator: In, values: {{ include "fissile.functionNamespaces" . }}}
  podSelector:
    matchLabels: {fissile.io/role: function}
{{- end }}

{{/* The start of a component's policy. Takes its name. */}}
{{- define "fissile.policy" -}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: fissile-{{ . }}
spec:
  podSelector:
    matchLabels: {{- include "fissile.selector" . | nindent 6 }}
{{- end }}

{{- if .Values.networkPolicy.enabled }}
# Closes every component. The policies below open what is needed.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: fissile
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: fissile}
  policyTypes: [Ingress]
{{ include "fissile.policy" "controller" }}
  ingress:
    - ports: [{port: 8880}]
    - ports: [{port: 8080}]
      from:
        {{- include "fissile.fromComponent" (list . "prometheus") | nindent 8 }}
        {{- $scrapers := .Values.prometheus.scrapeFrom }}
        {{- with .Values.serviceMonitor }}
        {{- if and .enabled .namespace }}{{ $scrapers = append $scrapers .namespace | uniq }}{{ end }}
        {{- end }}
        {{- range $scrapers }}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ quote . }}}
          podSelector: {}
        {{- end }}
{{- if .Values.prometheus.enabled }}
{{ include "fissile.policy" "prometheus" }}
  ingress:
    - ports: [{port: 9090}]
      from: {{- include "fissile.fromComponent" (list . "controller") | nindent 8 }}
{{- end }}
{{- if .Values.influxdb.enabled }}
{{ include "fissile.policy" "influxdb" }}
  ingress:
    - ports: [{port: 8086}]
      from:
        {{- include "fissile.fromComponent" (list . "controller") | nindent 8 }}
        {{- include "fissile.fromComponent" (list . "logger") | nindent 8 }}
{{- end }}
{{ include "fissile.policy" "router" }}
  ingress:
    - ports: [{port: 8888}]
    - ports: [{port: 8889}, {port: 8890}]
      from: {{- include "fissile.fromFunctions" . | nindent 8 }}
    # For MCP tools, and the console's test calls.
    - ports: [{port: 8889}]
      from: {{- include "fissile.fromComponent" (list . "controller") | nindent 8 }}
{{ include "fissile.policy" "executor" }}
  ingress:
    - ports: [{port: 8002}]
      from: {{- include "fissile.fromFunctions" . | nindent 8 }}
{{- if not .Values.nats.externalSecret }}
{{ include "fissile.policy" "nats" }}
  ingress:
    - ports: [{port: 4222}]
    - ports: [{port: 6222}]
      from: {{- include "fissile.fromComponent" (list . "nats") | nindent 8 }}
    - ports: [{port: 8223}]
      from:
        {{- range list "janitor" "backup" "restore" }}
        {{- include "fissile.fromComponent" (list $ .) | nindent 8 }}
        {{- end }}
{{- end }}
{{- range include "fissile.functionNamespaces" . | fromJsonArray }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: fissile-function-pods
  namespace: {{ quote . }}
spec:
  podSelector:
    matchLabels: {fissile.io/role: function}
  # Any port, since a container function picks its own.
  ingress:
    - from:
        {{- include "fissile.fromComponent" (list $ "router") | nindent 8 }}
        {{- include "fissile.fromComponent" (list $ "executor") | nindent 8 }}
{{- end }}
{{- range include "fissile.builderNamespaces" . | fromJsonArray }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: fissile-builder-pods
  namespace: {{ quote . }}
spec:
  podSelector:
    matchLabels: {fissile.io/role: builder}
  ingress:
    - ports: [{port: 8000}]
      from: {{- include "fissile.fromComponent" (list $ "builder") | nindent 8 }}
{{- end }}
{{- end }}
