{{- range list "topic" "timer" "bridge" "workflows" }}
{{- include "fissile.component" (dict "root" $ "name" .) }}
{{- end }}
