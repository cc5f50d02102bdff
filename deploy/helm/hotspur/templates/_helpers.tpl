{{- define "hotspur.name" -}}
{{- ternary .Release.Name (printf "%s-hotspur" .Release.Name) (contains "hotspur" .Release.Name) -}}
{{- end -}}

{{- define "hotspur.serviceAccount" -}}
{{- $made := ternary (include "hotspur.name" .) "" .Values.serviceAccount.create -}}
{{- .Values.serviceAccount.name | default $made | required "set serviceAccount.name, or serviceAccount.create" -}}
{{- end -}}

{{- define "hotspur.selector" -}}
app.kubernetes.io/name: hotspur
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "hotspur.labels" -}}
{{ include "hotspur.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "hotspur.config" -}}
{{- $own := dict "listen" (printf "%s:%d" .Values.listen.address (int .Values.listen.port)) -}}
{{- $_ := set $own "storage" (dict "directory" "/var/lib/hotspur") -}}
{{- $_ := set $own "kubernetes" (dict "node" "${NODE_NAME}") -}}
{{- $_ := set $own "labels" (dict "node" "${NODE_NAME}") -}}
{{- if .Values.token.secretName -}}
{{- $_ := set $own "token_file" "/etc/hotspur-token/token" -}}
{{- end -}}
{{- if hasKey .Values.config "listen" -}}
{{- fail "the probes need to know the port: set listen.address and listen.port, not config.listen" -}}
{{- end -}}
{{- mergeOverwrite $own .Values.config | toYaml -}}
{{- end -}}
