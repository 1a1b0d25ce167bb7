{{/* A Job's spec. Takes the root, backup or restore, and the arguments that follow that command. */}}
{{- define "fissile.backup.job" -}}
{{- $root := first . }}
{{- $name := index . 1 }}
{{- $own := include "fissile.own" (list $root $name) | fromJson }}
{{- $arguments := prepend (last .) $name }}
{{- range include "fissile.sidecarUrls" $root | fromJsonArray }}
{{- $arguments = append $arguments (print "--nats-sidecar=" .) }}
{{- end -}}
backoffLimit: 4
template:
  metadata: {{- include "fissile.podMetadata" (list $root $name) | nindent 4 }}
  spec:
    restartPolicy: Never
    automountServiceAccountToken: false
    {{- include "fissile.pod" (list $root $name) | nindent 4 }}
    volumes:
      - name: backups
        persistentVolumeClaim:
          claimName: {{ required "backups need a volume: set backup.existingClaim to a PersistentVolumeClaim's name" $root.Values.backup.existingClaim | quote }}
      {{- include "fissile.volumes" (dict "root" $root "name" $name) | nindent 6 }}
    containers:
      - name: {{ $name }}
        image: {{ include "fissile.image" (list $root "fissile") | quote }}
        imagePullPolicy: {{ include "fissile.pullPolicy" $root }}
        args: {{ toJson $arguments }}
        {{- include "fissile.containerSecurity" . | nindent 8 }}
        resources: {{ toJson $root.Values.backup.resources }}
        volumeMounts:
          - {name: scratch, mountPath: /tmp}
          - {name: backups, mountPath: /backups}
          {{- include "fissile.busAuthorityMount" $root | indent 10 }}
          {{- include "fissile.items" $own.extraVolumeMounts | indent 10 }}
        env:
          - {name: FISSILE_TOKEN, valueFrom: {{ include "fissile.credential" (list $root "token") }}}
          {{- if include "fissile.tlsSecret" (list $root "bus") }}
          - {name: FISSILE_CA_FILE, value: /etc/fissile/bus/ca.crt}
          {{- end }}
{{- end }}

{{- $restoring := (.Values.restore).enabled }}
{{- if and (or $restoring (.Values.backup).enabled) (not (include "fissile.sidecarUrls" . | fromJsonArray)) }}
{{- fail "backup.enabled and restore.enabled need the chart's own NATS, with nats.sidecar.enabled; back up an outside one with its own tools" }}
{{- end }}
{{- if and (.Values.backup).enabled (not $restoring) }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: backup
  labels: {{- include "fissile.selector" "backup" | nindent 4 }}
spec:
  schedule: {{ quote .Values.backup.schedule }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec: {{- include "fissile.backup.job" (list . "backup" (list "/backups" (printf "--keep=%d" (int .Values.backup.keep)))) | nindent 6 }}
{{- end }}
