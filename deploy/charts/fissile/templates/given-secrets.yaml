{{- /*
A pod whose Secret lacks a key waits without end. A Secret that is missing passes, since
`helm template` sees none, and an operator may be about to make it.
*/}}
{{- $outside := .Values.nats.externalSecret }}
{{- $credentials := list "token" }}
{{- if not $outside }}{{ $credentials = concat $credentials (list "platformPassword" "publisherPassword" "clusterPassword") }}{{ end }}
{{- if .Values.authentication.enabled }}{{ $credentials = append $credentials "routerPassword" }}{{ end }}
{{- if .Values.influxdb.enabled }}{{ $credentials = append $credentials "influxdbPassword" }}{{ end }}
{{- $pair := list "tls.crt" "tls.key" }}
{{- range list
  (list "existingSecret" .Values.existingSecret $credentials)
  (list "nats.externalSecret" $outside (list "url"))
  (list "s3.secret" (and .Values.s3.bucket .Values.s3.secret) (list "accessKeyId" "secretAccessKey"))
  (list "influxdb.secret" (and .Values.influxdb.url .Values.influxdb.secret) (list "username" "password"))
  (list "tls.api.secretName" ((.Values.tls).api).secretName $pair)
  (list "tls.router.secretName" ((.Values.tls).router).secretName $pair)
  (list "tls.bus.secretName" ((.Values.tls).bus).secretName (append (ternary $pair list (empty $outside)) "ca.crt"))
}}
{{- $value := first . }}
{{- $missing := last . }}
{{- with index . 1 }}
{{- with lookup "v1" "Secret" $.Release.Namespace . }}
{{- range keys (.data | default dict) }}{{ $missing = without $missing . }}{{ end }}
{{- if $missing }}
{{- fail (printf "%s names the Secret %s, which lacks %s; add that to it" $value .metadata.name (join ", " $missing)) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
