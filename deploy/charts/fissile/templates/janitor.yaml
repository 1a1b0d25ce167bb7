{{- define "fissile.janitor.env" -}}
{{- with include "fissile.sidecarUrls" . | fromJsonArray -}}
- {name: FISSILE_NATS_SIDECARS, value: {{ toJson . | quote }}}
{{- if include "fissile.tlsSecret" (list $ "bus") }}
- {name: FISSILE_NATS_SIDECAR_CA_FILE, value: /etc/fissile/bus/ca.crt}
{{- end }}
{{- end }}
{{- end }}

{{- include "fissile.component" (dict "root" . "name" "janitor" "env" (include "fissile.janitor.env" .)) }}
