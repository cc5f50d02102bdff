apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "hotspur.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "hotspur.labels" . | nindent 4 }}
data:
  hotspur.yaml: | {{- include "hotspur.config" . | nindent 4 }}
