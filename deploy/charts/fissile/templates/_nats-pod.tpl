{{/* Empty for no. To add a sidecar restarts NATS, so `auto` does that only if a value needs it. */}}
{{- define "fissile.nats.hasSidecar" -}}
{{- $wanted := (.Values.nats.sidecar).enabled }}
{{- if eq (toString $wanted) "auto" }}
{{- $running := ((lookup "apps/v1" "StatefulSet" .Release.Namespace "nats").spec).template }}
{{- $needed := or (.Values.backup).enabled (.Values.restore).enabled (include "fissile.tlsSecret" (list . "bus")) }}
{{- $wanted = or $needed (not $running) (dig "metadata" "annotations" "checksum/pod" "" ($running | default dict)) }}
{{- end }}
{{- if and $wanted (not .Values.nats.externalSecret) }}yes{{ end }}
{{- end }}

{{/* A JSON list, which is empty without sidecars. */}}
{{- define "fissile.sidecarUrls" -}}
{{- $urls := list }}
{{- if include "fissile.nats.hasSidecar" . }}
{{- range until (int .Values.nats.replicas) }}
{{- $urls = append $urls (printf "%s://nats-%d.nats-servers.%s.svc:8223" (include "fissile.scheme" (list $ "bus")) . $.Release.Namespace) }}
{{- end }}
{{- end }}
{{- toJson $urls }}
{{- end }}

{{/*
An upgrade of Fissile must leave NATS running. So the sidecar keeps the image that it has, until
something else in the pod changes.
*/}}
{{- define "fissile.nats.template" -}}
{{- $annotations := dict "checksum/config" (include "fissile.nats.config" . | sha256sum) }}
{{- $image := "" }}
{{- if include "fissile.nats.hasSidecar" . }}
{{- $image = .Values.nats.sidecar.image | default (include "fissile.image" (list . "fissile")) }}
{{- $checksum := include "fissile.nats.pod" (list . (.Values.nats.sidecar.image | default .Values.images.prefix) (deepCopy $annotations)) | sha256sum }}
{{- $_ := set $annotations "checksum/pod" $checksum }}
{{- with ((lookup "apps/v1" "StatefulSet" .Release.Namespace "nats").spec).template }}
{{- if eq (dig "metadata" "annotations" "checksum/pod" "" .) $checksum }}
{{- range .spec.containers }}{{ if eq .name "sidecar" }}{{ $image = .image }}{{ end }}{{ end }}
{{- end }}
{{- end }}
{{- else if include "fissile.tlsSecret" (list . "bus") }}
{{- fail "it is the sidecar that has NATS load a renewed certificate; with tls.bus.enabled, set nats.sidecar.enabled=true" }}
{{- end }}
{{- include "fissile.nats.pod" (list . $image $annotations) }}
{{- end }}

{{- define "fissile.nats.claim" -}}
accessModes: [ReadWriteOnce]
{{- with .Values.nats.storageClass }}
storageClassName: {{ quote . }}
{{- end }}
resources:
  requests: {storage: {{ quote .Values.nats.storage }}}
{{- end }}

{{- define "fissile.nats.probes" -}}
# Until it has caught up, so that a rollout does not take the next server down.
startup:
  httpGet: {port: monitor, path: /healthz}
  periodSeconds: 2
  timeoutSeconds: 5
  failureThreshold: 900
readiness:
  httpGet: {port: monitor, path: "/healthz?js-server-only=true"}
  timeoutSeconds: 5
liveness:
  httpGet: {port: monitor, path: "/healthz?js-enabled-only=true"}
  timeoutSeconds: 10
  failureThreshold: 6
{{- end }}

{{/* Takes the root, the sidecar's image if there is one, and annotations. */}}
{{- define "fissile.nats.pod" -}}
{{- $root := first . }}
{{- $sidecar := index . 1 }}
{{- $own := include "fissile.own" (list $root "nats") | fromJson }}
{{- $bus := list $root "bus" }}
{{- $restoring := ($root.Values.restore).enabled }}
{{- $routes := list }}
{{- range until (int $own.replicas) }}
{{- $routes = append $routes (printf "nats://route:$(CLUSTER)@nats-%d.nats-servers.%s.svc:6222" . $root.Release.Namespace) }}
{{- end -}}
metadata: {{- include "fissile.podMetadata" (list $root "nats" (last .)) | nindent 2 }}
spec:
  automountServiceAccountToken: false
  {{- if $sidecar }}
  shareProcessNamespace: true
  {{- end }}
  {{- include "fissile.pod" (list $root "nats") | nindent 2 }}
  volumes:
    - {name: config, configMap: {name: nats}}
    {{- if $sidecar }}
    - {name: scratch, emptyDir: {}}
    {{- end }}
    {{- include "fissile.servingVolume" $bus | indent 4 }}
    {{- include "fissile.items" $own.extraVolumes | indent 4 }}
  containers:
    {{- if not $restoring }}
    - name: nats
      image: {{ quote $own.image }}
      args: [--config, /etc/nats/nats.conf]
      {{- include "fissile.containerSecurity" . | nindent 6 }}
      resources: {{ toJson $own.resources }}
      volumeMounts:
        - {name: config, mountPath: /etc/nats, readOnly: true}
        - {name: data, mountPath: /data}
        {{- include "fissile.servingMount" $bus | indent 8 }}
        {{- include "fissile.items" $own.extraVolumeMounts | indent 8 }}
      ports:
        - {name: clients, containerPort: 4222}
        - {name: cluster, containerPort: 6222}
        - {name: monitor, containerPort: 8222}
      {{- include "fissile.probes" (list $own (include "fissile.nats.probes" .)) | indent 6 }}
      env:
        - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        {{- range list "platform" "publisher" "cluster" }}
        - {name: {{ upper . }}, valueFrom: {{ include "fissile.credential" (list $root (print . "Password")) }}}
        # NATS would read a bare password that starts with a digit as a number.
        - {name: QUOTED_{{ upper . }}, value: '"$({{ upper . }})"'}
        {{- end }}
        - {name: ROUTES, value: {{ toJson $routes | quote }}}
        {{- if $sidecar }}
        - {name: NATS_SIDECAR_STORE, value: /data}
        {{- end }}
    {{- end }}
    {{- if $sidecar }}
    - name: sidecar
      image: {{ quote $sidecar }}
      imagePullPolicy: {{ include "fissile.pullPolicy" $root }}
      command: [python, -m, fissile.nats_sidecar]
      {{- include "fissile.containerSecurity" . | nindent 6 }}
      resources: {{ toJson $own.sidecar.resources }}
      volumeMounts:
        - {name: scratch, mountPath: /tmp}
        - {name: data, mountPath: /data}
        {{- include "fissile.servingMount" $bus | indent 8 }}
      ports:
        - {name: sidecar, containerPort: 8223}
      {{- if $restoring }}
      readinessProbe: {tcpSocket: {port: sidecar}, periodSeconds: 1}
      {{- end }}
      env:
        - {name: FISSILE_BUS_DIR, value: /data}
        - {name: FISSILE_SIDECAR_HOST, value: 0.0.0.0}
        - {name: FISSILE_REPLICAS, value: {{ quote $own.replicas }}}
        - name: FISSILE_SERVER_NUMBER
          valueFrom: {fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}}
        - {name: FISSILE_TOKEN, valueFrom: {{ include "fissile.credential" (list $root "token") }}}
        {{- include "fissile.servingEnv" $bus | indent 8 }}
        {{- if include "fissile.tlsSecret" $bus }}
        - {name: FISSILE_NATS_CA_FILE, value: /etc/fissile/tls/ca.crt}
        {{- end }}
    {{- end }}
{{- end }}
