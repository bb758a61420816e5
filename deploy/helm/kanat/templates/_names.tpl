{{- define "kanat.name" -}}
{{ ternary .Release.Name (printf "%s-kanat" .Release.Name) (contains "kanat" .Release.Name) | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "kanat.labels" -}}
{{ dict "app.kubernetes.io/name" "kanat" "app.kubernetes.io/instance" .Release.Name | toJson }}
{{- end }}
