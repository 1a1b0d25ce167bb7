{{/*
A component's service account, Deployment and disruption budget. Takes a dict:
  root, name   The chart's root, and the name that `fissile run` knows
  env          Its own variables, as YAML
  ports        Its ports, by name
  tls          Which part of the value `tls` it serves with, if any
  usesApi      Whether it gets a token for the Kubernetes API
  standsBy     Whether a second pod waits for a lease, and so is ready once connected
  grace        Seconds that it needs to stop
  lingers      Whether it must outlast its removal from a Service
*/}}
{{- define "fissile.component" }}
{{- $root := .root }}
{{- $own := include "fissile.own" (list $root .name) | fromJson }}
{{- include "fissile.serviceAccount" . }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .name }}
  labels: {{- include "fissile.selector" .name | nindent 4 }}
spec:
  replicas: {{ ternary 0 $own.replicas (not (empty ($root.Values.restore).enabled)) }}
  strategy:
    rollingUpdate: {maxSurge: 100%, maxUnavailable: 0}
  selector:
    matchLabels: {{- include "fissile.selector" .name | nindent 6 }}
  template:
    metadata: {{- include "fissile.podMetadata" (list $root .name) | nindent 6 }}
    spec:
      serviceAccountName: fissile-{{ .name }}
      terminationGracePeriodSeconds: {{ .grace | default 30 }}
      {{- include "fissile.pod" (list $root .name) | nindent 6 }}
      volumes:
        {{- include "fissile.volumes" . | nindent 8 }}
      containers:
        {{- include "fissile.container" . | nindent 8 }}
{{- if gt (int $own.replicas) 1 }}{{ include "fissile.disruptionBudget" .name }}{{ end }}
{{- end }}

{{/* These four take the same dict. The container's may also have a `mount`, and `privileged`. */}}
{{- define "fissile.serviceAccount" }}
{{- $own := include "fissile.own" (list .root .name) | fromJson }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: fissile-{{ .name }}
  {{- with $own.serviceAccountAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}
automountServiceAccountToken: {{ .usesApi | default false }}
{{- end }}

{{- define "fissile.volumes" -}}
- {name: scratch, emptyDir: {}}
{{- include "fissile.busAuthorityVolume" .root }}
{{- include "fissile.servingVolume" (list .root (.tls | default "")) }}
{{- include "fissile.items" (include "fissile.own" (list .root .name) | fromJson).extraVolumes }}
{{- end }}

{{- define "fissile.component.probes" -}}
startup:
  httpGet: {port: probes, path: /healthz}
  periodSeconds: 1
  timeoutSeconds: 5
  failureThreshold: 900
readiness:
  httpGet: {port: probes, path: {{ ternary "/readyz" "/connected" (empty .standsBy) }}}
  periodSeconds: 3
  timeoutSeconds: 5
liveness:
  httpGet: {port: probes, path: /healthz}
  timeoutSeconds: 10
  failureThreshold: 6
{{- end }}

{{- define "fissile.container" -}}
{{- $root := .root }}
{{- $own := include "fissile.own" (list $root .name) | fromJson -}}
- name: {{ .name }}
  image: {{ include "fissile.image" (list $root "fissile") | quote }}
  imagePullPolicy: {{ include "fissile.pullPolicy" $root }}
  args: [run, {{ .name }}]
  {{- if .privileged }}
  securityContext: {privileged: true, readOnlyRootFilesystem: true}
  {{- else }}
  {{- include "fissile.containerSecurity" . | nindent 2 }}
  {{- end }}
  resources: {{ toJson $own.resources }}
  volumeMounts:
    - {name: scratch, mountPath: /tmp}
    {{- with .mount }}
    - {{ . }}
    {{- end }}
    {{- include "fissile.busAuthorityMount" $root | indent 4 }}
    {{- include "fissile.servingMount" (list $root (.tls | default "")) | indent 4 }}
    {{- include "fissile.items" $own.extraVolumeMounts | indent 4 }}
  ports:
    - {name: probes, containerPort: 8081}
    {{- range $name, $port := .ports }}
    - {name: {{ $name }}, containerPort: {{ $port }}}
    {{- end }}
  {{- include "fissile.probes" (list $own (include "fissile.component.probes" .)) | indent 2 }}
  {{- if .lingers }}
  lifecycle:
    preStop:
      sleep: {seconds: {{ max 1 $root.Values.router.notice }}}
  {{- end }}
  env:
    - {name: FISSILE_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
    - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
    - {name: FISSILE_PROBE_HOST, value: $(POD_IP)}
    - {name: FISSILE_PROBE_PORT, value: "8081"}
    {{- include "fissile.busEnv" $root | nindent 4 }}
    {{- include "fissile.servingEnv" (list $root (.tls | default "")) | indent 4 }}
    {{- with .env }}{{ . | nindent 4 }}{{ end }}
    {{- with concat $root.Values.env ($own.env | default list) }}{{ toYaml . | nindent 4 }}{{ end }}
{{- end }}

{{- define "fissile.busEnv" -}}
# A volume may take minutes to attach, and NATS as long to read it.
- {name: FISSILE_CONNECT_TIMEOUT, value: "600"}
{{- if include "fissile.tlsSecret" (list . "bus") }}
- {name: FISSILE_NATS_CA_FILE, value: /etc/fissile/bus/ca.crt}
{{- end }}
{{- if .Values.nats.externalSecret }}
- name: FISSILE_NATS_URL
  valueFrom: {secretKeyRef: {name: {{ quote .Values.nats.externalSecret }}, key: url}}
{{- else }}
{{- $urls := list }}
{{- range until (int .Values.nats.replicas) }}
{{- $urls = append $urls (printf "%s://fissile:$(BUS_PASSWORD)@nats-%d.nats-servers.%s.svc:4222" (include "fissile.busScheme" $) . $.Release.Namespace) }}
{{- end }}
- {name: BUS_PASSWORD, valueFrom: {{ include "fissile.credential" (list . "platformPassword") }}}
- {name: FISSILE_NATS_URL, value: {{ join "," $urls | quote }}}
- {name: FISSILE_REPLICAS, value: {{ quote .Values.nats.replicas }}}
{{- end }}
{{- end }}

{{- define "fissile.storageEnv" -}}
{{- with .Values.s3 }}
{{- if .bucket }}
- {name: FISSILE_S3_BUCKET, value: {{ quote .bucket }}}
- {name: FISSILE_S3_ENDPOINT, value: {{ quote .endpoint }}}
- {name: FISSILE_S3_REGION, value: {{ quote .region }}}
{{- with .secret }}
- {name: FISSILE_S3_ACCESS_KEY_ID, valueFrom: {secretKeyRef: {name: {{ quote . }}, key: accessKeyId}}}
- {name: FISSILE_S3_SECRET_ACCESS_KEY, valueFrom: {secretKeyRef: {name: {{ quote . }}, key: secretAccessKey}}}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* For the two components that start pods. */}}
{{- define "fissile.podsEnv" -}}
{{- $runtimes := dict }}
{{- range $language, $image := .Values.images.runtimes }}
{{- $_ := set $runtimes $language (include "fissile.image" (list $ $image)) }}
{{- end }}
{{- $builders := dict }}
{{- range $language, $image := .Values.images.builders }}
{{- $_ := set $builders $language (include "fissile.image" (list $ $image)) }}
{{- end }}
{{- $fetcher := deepCopy .Values.executor.fetcherResources }}
{{- range $theirs, $resource := dict "cpu" "cpu" "mem" "memory" }}
{{- range $kind, $amount := get (($.Values.fetcher).resource | default dict) $theirs | default dict }}
{{- if $amount }}{{ $fetcher = mergeOverwrite $fetcher (dict $kind (dict $resource $amount)) }}{{ end }}
{{- end }}
{{- end -}}
- {name: FISSILE_DATA_DIR, value: /tmp/data}
- {name: FISSILE_RUN_DIR, value: /tmp/run}
- {name: FISSILE_PODS_OWNER, value: fissile-pods}
- {name: FISSILE_PODS_FETCHER_IMAGE, value: {{ include "fissile.image" (list . "fissile") | quote }}}
- {name: FISSILE_PODS_FETCHER_RESOURCES, value: {{ toJson $fetcher | quote }}}
- {name: FISSILE_PODS_RUNTIME_IMAGES, value: {{ toJson $runtimes | quote }}}
- {name: FISSILE_PODS_BUILDER_IMAGES, value: {{ toJson $builders | quote }}}
- {name: FISSILE_PODS_PULL_POLICY, value: {{ include "fissile.pullPolicy" . | quote }}}
- {name: FISSILE_PODS_PULL_SECRETS, value: {{ include "fissile.pullSecrets" . | quote }}}
- {name: FISSILE_PODS_FUNCTION_NAMESPACE, value: {{ quote .Values.functionNamespace }}}
- {name: FISSILE_PODS_BUILDER_NAMESPACE, value: {{ quote .Values.builderNamespace }}}
- {name: FISSILE_PODS_NAMESPACES, value: {{ include "fissile.otherNamespaces" . | quote }}}
- {name: FISSILE_PODS_SECURITY_CONTEXT, value: {{ toJson .Values.podSecurityContext | quote }}}
{{- include "fissile.storageEnv" . }}
{{- end }}

{{- define "fissile.podsRules" -}}
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [apps]
  resources: [deployments]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [fissile-pods]
  verbs: [get]
{{- end }}
