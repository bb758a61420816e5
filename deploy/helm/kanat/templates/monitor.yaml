{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "kanat.name" . }}
  labels: {{ merge (include "kanat.labels" . | fromJson) .Values.serviceMonitor.labels | toJson }}
spec:
  selector:
    matchLabels: {{ include "kanat.labels" . }}
  endpoints:
    - {port: http, interval: {{ .Values.serviceMonitor.interval }}}
{{- end }}
