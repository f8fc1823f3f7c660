{{- if .Values.prometheusRule.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "admission-webhook-exporter.fullname" . }}
  namespace: {{ default (include "admission-webhook-exporter.namespace" .) .Values.prometheusRule.namespace | quote }}
  labels:
    {{- include "admission-webhook-exporter.labels" (list . .Values.prometheusRule.additionalLabels) | nindent 4 }}
spec:
  groups:
    {{- concat (.Files.Get "files/rules.yaml" | fromYaml).groups (.Files.Get "files/alerts.yaml" | fromYaml).groups | toYaml | nindent 4 }}
{{- end }}
