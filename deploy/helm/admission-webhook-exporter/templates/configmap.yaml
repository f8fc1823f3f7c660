{{- if .Values.config }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "admission-webhook-exporter.fullname" . }}
  namespace: {{ include "admission-webhook-exporter.namespace" . | quote }}
  labels:
    {{- include "admission-webhook-exporter.labels" (list .) | nindent 4 }}
data:
  config.yaml: |
    {{- toYaml .Values.config | nindent 4 }}
{{- end }}
