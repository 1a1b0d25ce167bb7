{{/* Takes a component's name. */}}
{{- define "fissile.selector" -}}
app.kubernetes.io/name: fissile
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* Takes the root and an image's name. */}}
{{- define "fissile.image" -}}
{{- $root := first . }}
{{- if contains "/" (last .) }}{{ last . }}
{{- else }}{{ $root.Values.images.prefix }}/{{ last . }}:{{ $root.Values.images.tag | default $root.Chart.AppVersion }}
{{- end }}
{{- end }}

{{/* Takes the root and a key of the credentials. */}}
{{- define "fissile.credential" -}}
{secretKeyRef: {name: {{ (first .).Values.existingSecret | default "fissile-credentials" | quote }}, key: {{ last . }}}}
{{- end }}

{{/* Where a value also has Fission's name, that one wins. */}}
{{- define "fissile.pullPolicy" -}}
{{ .Values.pullPolicy | default .Values.images.pullPolicy }}
{{- end }}

{{/* These five are JSON lists. */}}
{{- define "fissile.pullSecrets" -}}
{{- $names := .Values.images.pullSecrets | default list }}
{{- range .Values.imagePullSecrets }}{{ $names = append $names .name }}{{ end }}
{{- uniq $names | toJson }}
{{- end }}

{{- define "fissile.otherNamespaces" -}}
{{ without (concat .Values.namespaces (.Values.additionalFissionNamespaces | default list)) "default" | uniq | toJson }}
{{- end }}

{{- define "fissile.servedNamespaces" -}}
{{ prepend (include "fissile.otherNamespaces" . | fromJsonArray) "default" | uniq | toJson }}
{{- end }}

{{- define "fissile.functionNamespaces" -}}
{{ prepend (include "fissile.otherNamespaces" . | fromJsonArray) .Values.functionNamespace | uniq | toJson }}
{{- end }}

{{- define "fissile.builderNamespaces" -}}
{{ prepend (include "fissile.otherNamespaces" . | fromJsonArray) .Values.builderNamespace | uniq | toJson }}
{{- end }}

{{- define "fissile.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* Takes a component's name. */}}
{{- define "fissile.disruptionBudget" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ . }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "fissile.selector" . | nindent 6 }}
{{- end }}

{{/*
Grants a component rules in a namespace, or without one in the whole cluster.
Takes a dict of root, name, namespace, rules (YAML), and perhaps a suffix for the role's name.
*/}}
{{- define "fissile.grant" }}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- $role := printf "fissile-%s-%s%s" .root.Release.Namespace .name (.suffix | default "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $role }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
rules: {{- .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $role }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $role }}}
subjects:
  - {kind: ServiceAccount, name: fissile-{{ .name }}, namespace: {{ quote .root.Release.Namespace }}}
{{- end }}
