{{- /*
Plain pods fill the volumes that the StatefulSet will take over. If they were its own, it would then
replace them one at a time, and no server of a cluster is healthy alone.
*/}}
{{- if (.Values.restore).enabled }}
{{- range until (int .Values.nats.replicas) }}
{{- $claim := printf "data-nats-%d" . }}
{{- $found := lookup "v1" "PersistentVolumeClaim" $.Release.Namespace $claim }}
{{- if or (lookup "apps/v1" "StatefulSet" $.Release.Namespace "nats") (and $found (not (dig "metadata" "annotations" "helm.sh/resource-policy" "" $found))) }}
{{- fail (printf "restore.enabled overwrites nothing, and %s is in use; install in another namespace, or uninstall and delete that claim" $claim) }}
{{- end }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ $claim }}
  annotations:
    helm.sh/resource-policy: keep
spec: {{- include "fissile.nats.claim" $ | nindent 2 }}
---
{{- $image := $.Values.nats.sidecar.image | default (include "fissile.image" (list $ "fissile")) }}
{{- $pod := include "fissile.nats.pod" (list $ $image dict) | fromYaml }}
{{- $_ := set $pod.metadata "name" (printf "restore-%d" .) }}
{{- $_ := set $pod.metadata.labels "apps.kubernetes.io/pod-index" (toString .) }}
{{- $_ := merge $pod.spec (dict "hostname" (printf "nats-%d" .) "subdomain" "nats-servers") }}
{{- $_ := set $pod.spec "volumes" (append $pod.spec.volumes (dict "name" "data" "persistentVolumeClaim" (dict "claimName" $claim))) }}
apiVersion: v1
kind: Pod
{{ toYaml $pod }}
{{- end }}
---
# It outlasts the restore. The controller creates the missing objects once for each new id.
apiVersion: v1
kind: ConfigMap
metadata:
  name: restored
  annotations:
    helm.sh/resource-policy: keep
data:
  id: {{ uuidv4 }}
{{- if .Values.restore.file }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: restore
  labels: {{- include "fissile.selector" "restore" | nindent 4 }}
  annotations:
    # With --wait, Helm starts it once the sidecars are ready, and fails if it fails.
    helm.sh/hook: post-install,post-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec: {{- include "fissile.backup.job" (list . "restore" (list (print "/backups/" (ternary "" .Values.restore.file (eq .Values.restore.file "latest"))))) | nindent 2 }}
{{- end }}
{{- end }}
