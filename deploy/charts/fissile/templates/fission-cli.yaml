{{- if .Values.fissionCli.enabled }}
{{- range list (list "router-cli" "router" 8888) (list "storagesvc" "controller" 8000) }}
---
# Fission's CLI finds a pod and this Service by one label, and forwards a port to the targetPort.
apiVersion: v1
kind: Service
metadata:
  name: {{ index . 0 }}
  labels: { {{- include "fissile.fissionCliLabel" (list $ (index . 1)) -}} }
spec:
  selector: {{- include "fissile.selector" (index . 1) | nindent 4 }}
  ports:
    - {name: http, port: 80, targetPort: {{ index . 2 }}}
{{- end }}
{{- end }}

{{/* Takes the root and a component's name. */}}
{{- define "fissile.fissionCliLabel" -}}
{{- if (first .).Values.fissionCli.enabled }}
{{- with get (dict "router" "fission-router" "controller" "fission-storage") (last .) }}application: {{ . }}{{ end }}
{{- end }}
{{- end }}
