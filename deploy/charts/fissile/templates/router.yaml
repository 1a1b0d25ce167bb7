{{- define "fissile.router.env" -}}
{{- $scheme := include "fissile.scheme" (list . "router") }}
{{- $url := printf "%s://router.%s.svc" $scheme .Release.Namespace }}
{{- if eq .Values.routerServiceType "NodePort" }}
{{- $url = printf "%s://$(HOST_IP):%d" $scheme (.Values.routerPort | default .Values.routerNodePort | int) }}
{{- end -}}
- {name: HOST_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
- {name: FISSILE_PUBLIC_URL, value: {{ .Values.router.publicUrl | default $url | quote }}}
- {name: FISSILE_ROUTER_HOST, value: 0.0.0.0}
- {name: FISSILE_INTERNAL_HOST, value: $(POD_IP)}
- {name: FISSILE_FAN_OUT_HOST, value: $(POD_IP)}
- {name: FISSILE_FAN_OUT_PORT, value: "8890"}
- {name: FISSILE_PUBLIC_FUNCTION_URLS, value: {{ quote .Values.router.publicFunctionUrls }}}
- {name: FISSILE_ROUTER_NOTICE, value: {{ quote .Values.router.notice }}}
- {name: FISSILE_ROUTER_GRACE, value: {{ quote .Values.router.grace }}}
{{- with .Values.authentication }}
{{- if .enabled }}
- {name: FISSILE_AUTH, value: "true"}
- {name: FISSILE_AUTH_USERNAME, value: {{ quote .authUsername }}}
- {name: FISSILE_AUTH_PASSWORD, valueFrom: {{ include "fissile.credential" (list $ "routerPassword") }}}
- {name: FISSILE_AUTH_URI, value: {{ quote .authUriPath }}}
- {name: FISSILE_JWT_EXPIRY_TIME, value: {{ .jwtExpiryTime | int | quote }}}
- {name: FISSILE_JWT_ISSUER, value: {{ quote .jwtIssuer }}}
- name: FISSILE_JWT_SIGNING_KEY
  valueFrom: {secretKeyRef: {name: {{ $.Values.existingSecret | default "fissile-credentials" | quote }}, key: jwtSigningKey, optional: true}}
{{- end }}
{{- end }}
{{- end }}

{{- $grace := add .Values.router.notice .Values.router.grace 10 }}
{{- include "fissile.component" (dict "root" . "name" "router" "tls" "router" "grace" $grace "ports" (dict "public" 8888 "internal" 8889 "fan-out" 8890) "env" (include "fissile.router.env" .)) }}
---
apiVersion: v1
kind: Service
metadata:
  name: router
  {{- with .Values.router.svcAnnotations }}
  annotations:
    {{- range $key, $value := . }}
    {{ quote $key }}: {{ include "fissile.text" $value }}
    {{- end }}
  {{- end }}
spec:
  type: {{ .Values.routerServiceType }}
  selector: {{- include "fissile.selector" "router" | nindent 4 }}
  ports:
    - {{ include "fissile.webPort" (list . "router") | indent 6 | trim }}
      targetPort: public
      {{- if eq .Values.routerServiceType "NodePort" }}
      nodePort: {{ .Values.routerPort | default .Values.routerNodePort }}
      {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: router-internal
spec:
  selector: {{- include "fissile.selector" "router" | nindent 4 }}
  ports:
    - {name: http, port: 8889, targetPort: internal}
