{{- define "fissile.controller.env" -}}
- {name: FISSILE_API_HOST, value: 0.0.0.0}
- {name: FISSILE_TOKEN, valueFrom: {{ include "fissile.credential" (list . "token") }}}
- {name: FISSILE_KUBERNETES, value: "true"}
- {name: FISSILE_NAMESPACES, value: {{ include "fissile.servedNamespaces" . | fromJsonArray | join "," | quote }}}
- {name: FISSILE_RESTORED, valueFrom: {configMapKeyRef: {name: restored, key: id, optional: true}}}
{{- if .Values.fissionCli.enabled }}
- {name: FISSILE_FISSION_STORAGE_PORT, value: "8000"}
{{- end }}
{{- with .Values.nats.externalSecret }}
- name: FISSILE_PUBLISHERS_URL
  valueFrom: {secretKeyRef: {name: {{ quote . }}, key: publishersUrl, optional: true}}
{{- else }}
- {name: PUBLISHER_PASSWORD, valueFrom: {{ include "fissile.credential" (list . "publisherPassword") }}}
- {name: FISSILE_PUBLISHERS_URL, value: "{{ include "fissile.busScheme" . }}://publisher:$(PUBLISHER_PASSWORD)@nats.{{ .Release.Namespace }}.svc:4222"}
{{- end }}
{{- if include "fissile.tlsSecret" (list . "router") }}
- {name: FISSILE_ROUTER_SERVICE_PORT, value: "443"}
{{- end }}
{{- with ((.Values.tls).api).dnsNames }}
- {name: FISSILE_CONSOLE_HOSTS, value: {{ join "," . | quote }}}
{{- end }}
{{- include "fissile.storageEnv" . }}
{{- include "fissile.influxdbEnv" . }}
{{- include "fissile.prometheusEnv" . }}
{{- end }}

{{- define "fissile.controller.rules" -}}
{{- $plurals := list "canaryconfigs" "environments" "functionaliases" "functions" "functionversions" "httptriggers" "kuberneteswatchtriggers" "messagequeuetriggers" "packages" "timetriggers" "workflowruns" "workflows" "topicschemas" -}}
- apiGroups: [fission.io]
  resources: {{ toJson $plurals }}
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [fission.io]
  resources: [{{ range $plurals }}{{ . }}/status, {{ end }}]
  verbs: [update, patch]
- apiGroups: [""]
  resources: [secrets, configmaps]
  verbs: [get, list, watch, create, update, delete]
{{- end }}

{{- define "fissile.controller.exposureRules" -}}
- apiGroups: [networking.k8s.io]
  resources: [ingresses]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [gateway.networking.k8s.io]
  resources: [httproutes]
  verbs: [get, list, watch, create, patch, delete]
{{- end }}

{{- include "fissile.component" (dict "root" . "name" "controller" "tls" "api" "usesApi" true "lingers" true "ports" (dict "api" 8880 "metrics" 8080) "env" (include "fissile.controller.env" .)) }}
{{- range include "fissile.servedNamespaces" . | fromJsonArray }}
{{- include "fissile.grant" (dict "root" $ "name" "controller" "namespace" . "rules" (include "fissile.controller.rules" $)) }}
{{- end }}
{{- include "fissile.grant" (dict "root" . "name" "controller" "suffix" "-exposure" "namespace" .Release.Namespace "rules" (include "fissile.controller.exposureRules" .)) }}
---
apiVersion: v1
kind: Service
metadata:
  name: controller
  {{- with .Values.controller.svcAnnotations }}
  annotations:
    {{- range $key, $value := . }}
    {{ quote $key }}: {{ include "fissile.text" $value }}
    {{- end }}
  {{- end }}
spec:
  type: {{ .Values.serviceType }}
  selector: {{- include "fissile.selector" "controller" | nindent 4 }}
  ports:
    - {{ include "fissile.webPort" (list . "api") | indent 6 | trim }}
      targetPort: api
      {{- if eq .Values.serviceType "NodePort" }}
      nodePort: {{ .Values.controllerPort | default .Values.apiNodePort }}
      {{- end }}
