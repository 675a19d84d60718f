{{/* Short enough for the suffixes that Kubernetes and this chart add. */}}
{{- define "outcomegate.name" -}}
{{- ternary .Release.Name (printf "%s-outcomegate" .Release.Name) (contains "outcomegate" .Release.Name) | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{- define "outcomegate.selector" -}}
app.kubernetes.io/name: outcomegate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "outcomegate.labels" -}}
{{ include "outcomegate.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}
