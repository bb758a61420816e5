apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "kanat.name" . }}
  labels: {{ include "kanat.labels" . }}
data:
  {{- merge (dict "kanat.yaml" .Values.config) .Values.files | toYaml | nindent 2 }}
