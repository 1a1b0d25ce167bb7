{{/* Unless they say otherwise, these take the root and a component's name. */}}

{{/* As JSON: the component's values, with the chart-wide ones for its pod filled in. */}}
{{- define "fissile.own" -}}
{{- $values := (first .).Values }}
{{- $own := deepCopy (get $values (last .) | default dict) }}
{{- if eq (last .) "builder" }}
{{- range $key, $value := $values.buildermgr }}{{ if $value }}{{ $_ := set $own $key $value }}{{ end }}{{ end }}
{{- end }}
{{- range list "podLabels" "podAnnotations" "probes" "extraCoreComponentPodConfig" }}
{{- $_ := set $own . (mergeOverwrite (deepCopy (get $values . | default dict)) (get $own . | default dict)) }}
{{- end }}
{{- range list "extraVolumes" "extraVolumeMounts" }}
{{- $_ := set $own . (concat (get $values . | default list) (get $own . | default list)) }}
{{- end }}
{{- $inherited := list "priorityClassName" "terminationMessagePath" "terminationMessagePolicy" }}
{{- if ne (last .) "logger" }}
{{- $inherited = concat $inherited (list "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints") }}
{{- end }}
{{- range $inherited }}
{{- $_ := set $own . (get $own . | default (get $values .)) }}
{{- end }}
{{- toJson $own }}
{{- end }}

{{/* A pod's labels and annotations. A third item may give annotations of the chart's. */}}
{{- define "fissile.podMetadata" -}}
{{- $own := include "fissile.own" (slice . 0 2) | fromJson }}
{{- $selector := include "fissile.selector" (index . 1) -}}
labels: {{- $selector | nindent 2 }}
  {{- with include "fissile.fissionCliLabel" (slice . 0 2) }}{{ nindent 2 . }}{{ end }}
  {{- range $key, $value := $own.podLabels }}
  {{- if hasKey (fromYaml $selector) $key }}
  {{- fail (printf "podLabels may not set %s, by which the chart finds its pods" $key) }}
  {{- end }}
  {{ quote $key }}: {{ include "fissile.text" $value }}
  {{- end }}
{{- with merge (first (slice . 2) | default dict) $own.podAnnotations }}
annotations:
  {{- range $key, $value := . }}
  {{ quote $key }}: {{ include "fissile.text" $value }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Takes a scalar. `--set` turns true and 8080 into what no label may be. */}}
{{- define "fissile.text" -}}
{{ ternary . (toJson .) (kindIs "string" .) | toJson }}
{{- end }}

{{/* The fields of a pod's spec that values decide. */}}
{{- define "fissile.pod" -}}
{{- $root := first . }}
{{- $own := include "fissile.own" . | fromJson }}
{{- /* A Service's name would become variables that look like settings. */}}
{{- $spec := dict "enableServiceLinks" false }}
{{- range include "fissile.pullSecrets" $root | fromJsonArray }}
{{- $_ := set $spec "imagePullSecrets" (append ($spec.imagePullSecrets | default list) (dict "name" .)) }}
{{- end }}
{{- if eq (last .) "logger" }}
{{- /* Only root may read the files that a container runtime writes. */}}
{{- $_ := set $spec "securityContext" (dict "runAsUser" 0 "runAsGroup" 0 "seccompProfile" (dict "type" "RuntimeDefault")) }}
{{- else }}
{{- $security := deepCopy $root.Values.podSecurityContext }}
{{- if ($own.securityContext).enabled }}{{ $security = mergeOverwrite $security (omit $own.securityContext "enabled") }}{{ end }}
{{- $_ := set $spec "securityContext" $security }}
{{- $selector := dict "matchLabels" (include "fissile.selector" (last .) | fromYaml) }}
{{- $_ := set $spec "topologySpreadConstraints" (list (dict "topologyKey" "kubernetes.io/hostname" "maxSkew" 1 "whenUnsatisfiable" "ScheduleAnyway" "labelSelector" $selector)) }}
{{- range $key, $value := $own.extraCoreComponentPodConfig }}
{{- if has $key (list "containers" "volumes" "serviceAccountName" "terminationGracePeriodSeconds" "restartPolicy" "automountServiceAccountToken" "shareProcessNamespace") }}
{{- fail (printf "extraCoreComponentPodConfig may not set %s, which is the chart's; see extraVolumes" $key) }}
{{- end }}
{{- if not (kindIs "invalid" $value) }}{{ $_ := set $spec $key $value }}{{ end }}
{{- end }}
{{- end }}
{{- range $key, $value := pick $own "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" }}
{{- if $value }}{{ $_ := set $spec $key $value }}{{ end }}
{{- end }}
{{- toYaml $spec }}
{{- end }}

{{/* Items for `volumes` or `volumeMounts`. Takes a list of them. */}}
{{- define "fissile.items" -}}
{{- range . }}
- {{ toJson . }}
{{- end }}
{{- end }}

{{/* A container's probes. Takes the result of fissile.own, and the defaults as YAML by kind. */}}
{{- define "fissile.probes" -}}
{{- $own := first . }}
{{- range $kind, $probe := last . | fromYaml }}
{{- $probe = mergeOverwrite $probe (get $own.probes $kind | default dict) }}
{{- if ne (toJson $probe.enabled) "false" }}
{{ $kind }}Probe: {{ omit $probe "enabled" | toJson }}
{{- end }}
{{- end }}
{{- range $key, $value := pick $own "terminationMessagePath" "terminationMessagePolicy" }}
{{- with $value }}
{{ $key }}: {{ quote . }}
{{- end }}
{{- end }}
{{- end }}
