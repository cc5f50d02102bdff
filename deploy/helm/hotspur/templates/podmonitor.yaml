{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "hotspur.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (dict) .Values.podMonitor.labels (include "hotspur.labels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "hotspur.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      interval: {{ .Values.podMonitor.interval | quote }}
      # `service` names what was profiled, and must not give way to a label of the target.
      honorLabels: true
      relabelings:
        - sourceLabels: [__meta_kubernetes_pod_node_name]
          targetLabel: node
      {{- if .Values.token.secretName }}
      authorization:
        credentials:
          name: {{ .Values.token.secretName | quote }}
          key: {{ .Values.token.key | quote }}
      {{- end }}
{{- end }}
