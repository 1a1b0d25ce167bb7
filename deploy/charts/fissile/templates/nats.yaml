{{- define "fissile.nats.tls" -}}
cert_file: /etc/fissile/tls/tls.crt
key_file: /etc/fissile/tls/tls.key
ca_file: /etc/fissile/tls/ca.crt
timeout: 10
{{- end }}

{{- define "fissile.nats.config" -}}
{{- $tls := include "fissile.tlsSecret" (list . "bus") -}}
server_name: $POD_NAME
port: 4222
http_port: 8222
{{- if $tls }}
tls {
  {{- include "fissile.nats.tls" . | nindent 2 }}
}
{{- end }}
jetstream {
  store_dir: /data
  # Every stream reserves its whole limit, used or not.
  max_file_store: 1152921504606846976
  {{- if .Values.nats.fsync }}
  sync_interval: always
  {{- end }}
}
{{- if gt (int .Values.nats.replicas) 1 }}
cluster {
  name: fissile
  port: 6222
  no_advertise: true
  authorization {user: route, password: $QUOTED_CLUSTER}
  routes: $ROUTES
  {{- if $tls }}
  tls {
    {{- include "fissile.nats.tls" . | nindent 4 }}
  }
  {{- end }}
}
{{- end }}
accounts {
  FISSILE {
    jetstream: enabled
    users: [{user: fissile, password: $QUOTED_PLATFORM}]
    exports: [{service: "topics.>", accounts: [PUBLISHERS]}, {stream: "topics.>", accounts: [PUBLISHERS]}]
  }
  # An account of their own, because permissions do not cover reply subjects.
  PUBLISHERS {
    users: [{user: publisher, password: $QUOTED_PUBLISHER, permissions: {publish: "topics.>"}}]
    imports: [{service: {account: FISSILE, subject: "topics.>"}}, {stream: {account: FISSILE, subject: "topics.>"}}]
  }
}
{{- end }}

{{- if not .Values.nats.externalSecret }}
{{- $replicas := int .Values.nats.replicas }}
{{- with (lookup "apps/v1" "StatefulSet" .Release.Namespace "nats").spec }}
{{- if and .replicas (ne (int .replicas) $replicas) }}
{{- fail (printf "nats.replicas is %v in this release. Streams do not move between a server and a cluster: set it back, or install anew" .replicas) }}
{{- end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: nats
data:
  nats.conf: | {{- include "fissile.nats.config" . | nindent 4 }}
{{- if not (.Values.restore).enabled }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: nats
  labels: {{- include "fissile.selector" "nats" | nindent 4 }}
spec:
  replicas: {{ $replicas }}
  serviceName: nats-servers
  # No server of a cluster is healthy alone.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "fissile.selector" "nats" | nindent 6 }}
  template: {{- include "fissile.nats.template" . | nindent 4 }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec: {{- include "fissile.nats.claim" . | nindent 8 }}
{{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: nats-servers
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "fissile.selector" "nats" | nindent 4 }}
  ports:
    - {name: clients, port: 4222}
    - {name: cluster, port: 6222}
    - {name: sidecar, port: 8223}
---
# For publishers.
apiVersion: v1
kind: Service
metadata:
  name: nats
spec:
  selector: {{- include "fissile.selector" "nats" | nindent 4 }}
  ports:
    - {name: clients, port: 4222}
{{- if and (gt $replicas 1) (not (.Values.restore).enabled) }}{{ include "fissile.disruptionBudget" "nats" }}{{ end }}
{{- end }}
