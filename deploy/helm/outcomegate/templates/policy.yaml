{{- if gt (int .Values.replicas) 1 }}
{{- if regexMatch `(?m)^\s*(\[\[\s*schedules\s*\]\]|schedules\s*=)` .Values.policy }}
{{- fail "with several replicas, [[schedules]] would each evaluate a subset of the traffic: see values-many-receivers.yaml" }}
{{- end }}
{{- if not (regexMatch `(?m)^\s*(\[\s*export\s*\]|export\s*[=.])` .Values.policy) }}
{{- fail "several replicas require [export] in the policy, so that one report can cover all traffic: see values-many-receivers.yaml" }}
{{- end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "outcomegate.name" . }}
  labels: {{- include "outcomegate.labels" . | nindent 4 }}
data:
  outcomegate.toml: {{ .Values.policy | toJson }}
