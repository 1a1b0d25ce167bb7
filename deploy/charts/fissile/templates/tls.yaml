{{/* These take the root, and api, router or bus. The first is empty where TLS is off. */}}
{{- define "fissile.tlsSecret" -}}
{{- with get ((first .).Values.tls | default dict) (last $) }}
{{- if .enabled }}{{ .secretName | default (printf "fissile-%s-tls" (last $)) }}{{ end }}
{{- end }}
{{- end }}

{{- define "fissile.scheme" -}}
{{ ternary "http" "https" (empty (include "fissile.tlsSecret" .)) }}
{{- end }}

{{/* The first fields of a Service's port. */}}
{{- define "fissile.webPort" -}}
{{- if include "fissile.tlsSecret" . -}}
name: https
appProtocol: https
port: 443
{{- else -}}
name: http
port: 80
{{- end }}
{{- end }}

{{- define "fissile.servingEnv" -}}
{{- if include "fissile.tlsSecret" . }}
- {name: FISSILE_TLS_CERT, value: /etc/fissile/tls/tls.crt}
- {name: FISSILE_TLS_KEY, value: /etc/fissile/tls/tls.key}
{{- end }}
{{- end }}

{{- define "fissile.servingVolume" -}}
{{- with include "fissile.tlsSecret" . }}
- {name: tls, secret: {secretName: {{ quote . }}}}
{{- end }}
{{- end }}

{{- define "fissile.servingMount" -}}
{{- if include "fissile.tlsSecret" . }}
- {name: tls, mountPath: /etc/fissile/tls, readOnly: true}
{{- end }}
{{- end }}

{{/* For the bus's clients, which get its authority and not its key. They take the root. */}}
{{- define "fissile.busAuthorityVolume" -}}
{{- with include "fissile.tlsSecret" (list . "bus") }}
- {name: bus-authority, secret: {secretName: {{ quote . }}, items: [{key: ca.crt, path: ca.crt}]}}
{{- end }}
{{- end }}

{{- define "fissile.busAuthorityMount" -}}
{{- if include "fissile.tlsSecret" (list . "bus") }}
- {name: bus-authority, mountPath: /etc/fissile/bus, readOnly: true}
{{- end }}
{{- end }}

{{- define "fissile.busScheme" -}}
{{ ternary "nats" "tls" (empty (include "fissile.tlsSecret" (list . "bus"))) }}
{{- end }}

{{- range $part, $service := dict "api" "controller" "router" "router" "bus" "nats" }}
{{- $own := get ($.Values.tls | default dict) $part | default dict }}
{{- $issuer := $own.issuerRef | default ($.Values.tls).issuerRef }}
{{- if and (not $own.enabled) (or $own.secretName $own.issuerRef) }}
{{- fail (printf "tls.%s names a certificate, but TLS is off there; set tls.%s.enabled=true" $part $part) }}
{{- else if and $own.secretName $own.issuerRef }}
{{- fail (printf "tls.%s has both a secretName and an issuerRef; give one" $part) }}
{{- else if and $own.enabled (not $own.secretName) }}
{{- if and (eq $part "bus") $.Values.nats.externalSecret }}
{{- fail "with nats.externalSecret, tls.bus.enabled needs tls.bus.secretName: a Secret with that server's authority as ca.crt" }}
{{- else if not $issuer }}
{{- fail (printf "tls.%s.enabled needs a certificate: set tls.%s.secretName, or tls.issuerRef for cert-manager" $part $part) }}
{{- else if not ($.Capabilities.APIVersions.Has "cert-manager.io/v1") }}
{{- fail "tls.issuerRef needs cert-manager; install it first, or give `helm template` --api-versions cert-manager.io/v1" }}
{{- end }}
{{- $names := list (printf "%s.%s.svc" $service $.Release.Namespace) (printf "%s.%s" $service $.Release.Namespace) "localhost" }}
{{- if eq $part "bus" }}
{{- $names = concat $names (list (printf "*.nats-servers.%s.svc" $.Release.Namespace)) ($own.dnsNames | default list) }}
{{- else if $own.dnsNames }}
{{- /* A public authority would refuse the cluster's own names. */}}
{{- $names = $own.dnsNames }}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: fissile-{{ $part }}
spec:
  secretName: {{ include "fissile.tlsSecret" (list $ $part) }}
  issuerRef: {{ toJson $issuer }}
  dnsNames: {{ toJson $names }}
  {{- if eq $part "bus" }}
  # The servers of a cluster are also each other's clients.
  usages: [digital signature, key encipherment, server auth, client auth]
  {{- end }}
{{- end }}
{{- end }}
