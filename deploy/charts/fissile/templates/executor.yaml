{{- define "fissile.executor.env" -}}
- {name: FISSILE_MAX_INSTANCES, value: {{ .Values.executor.maxInstances | int | quote }}}
- {name: FISSILE_PODS_ARCHIVE_HOST, value: $(POD_IP)}
- {name: FISSILE_PODS_STATE_URL, value: "http://router-internal.{{ .Release.Namespace }}.svc:8889"}
{{ include "fissile.podsEnv" . }}
{{- end }}

{{- define "fissile.executor.rules" -}}
{{ include "fissile.podsRules" . }}
- apiGroups: [autoscaling]
  resources: [horizontalpodautoscalers]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [""]
  resources: [services, secrets]
  verbs: [create, patch, delete]
{{- end }}

{{- include "fissile.component" (dict "root" . "name" "executor" "usesApi" true "standsBy" true "ports" (dict "archives" 8002) "env" (include "fissile.executor.env" .)) }}
{{- range include "fissile.functionNamespaces" . | fromJsonArray }}
{{- include "fissile.grant" (dict "root" $ "name" "executor" "namespace" . "rules" (include "fissile.executor.rules" $)) }}
{{- end }}
