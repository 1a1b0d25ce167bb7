{{/*
One server with a volume at /data, and its Service. Takes a dict:
  root, name   The chart's root, and the key of the server's values
  port         The port of its HTTP API
  probe        A path that answers once it serves
  container    More fields of its container, as YAML
  config       Files for /config, by name
*/}}
{{- define "fissile.database" }}
{{- $own := include "fissile.own" (list .root .name) | fromJson }}
{{- with .config }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $.name }}
data: {{ toJson . }}
{{- end }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .name }}
  labels: {{- include "fissile.selector" .name | nindent 4 }}
spec:
  serviceName: {{ .name }}
  selector:
    matchLabels: {{- include "fissile.selector" .name | nindent 6 }}
  template:
    metadata: {{- include "fissile.podMetadata" (list .root .name (dict "checksum/config" (toJson .config | sha256sum))) | nindent 6 }}
    spec:
      automountServiceAccountToken: false
      {{- include "fissile.pod" (list .root .name) | nindent 6 }}
      volumes:
        - {name: scratch, emptyDir: {}}
        {{- if .config }}
        - {name: config, configMap: {name: {{ .name }}}}
        {{- end }}
        {{- include "fissile.items" $own.extraVolumes | indent 8 }}
      containers:
        - name: {{ .name }}
          image: {{ quote $own.image }}
          {{- .container | nindent 10 }}
          {{- include "fissile.containerSecurity" . | nindent 10 }}
          resources: {{ toJson $own.resources }}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
            - {name: data, mountPath: /data}
            {{- if .config }}
            - {name: config, mountPath: /config, readOnly: true}
            {{- end }}
            {{- include "fissile.items" $own.extraVolumeMounts | indent 12 }}
          ports:
            - {name: http, containerPort: {{ .port }}}
          {{- $probe := printf "readiness: {httpGet: {port: http, path: %s}, periodSeconds: 3, timeoutSeconds: 5}" .probe }}
          {{- include "fissile.probes" (list $own $probe) | indent 10 }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $own.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote $own.storage }}}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .name }}
spec:
  selector: {{- include "fissile.selector" .name | nindent 4 }}
  ports:
    - {name: http, port: {{ .port }}}
{{- end }}
