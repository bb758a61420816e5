apiVersion: v1
kind: Service
metadata:
  name: {{ include "kanat.name" . }}
  labels: {{ include "kanat.labels" . }}
spec:
  selector: {{ include "kanat.labels" . }}
  ports:
    - {name: http, port: 9464, targetPort: http}
    {{- if .Values.gatewayPort }}
    - {name: gateway, port: {{ .Values.gatewayPort }}}
    {{- end }}
