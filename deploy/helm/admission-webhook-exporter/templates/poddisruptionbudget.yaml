{{- if .Values.podDisruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "admission-webhook-exporter.fullname" . }}
  namespace: {{ include "admission-webhook-exporter.namespace" . | quote }}
  labels:
    {{- include "admission-webhook-exporter.labels" (list .) | nindent 4 }}
spec:
  maxUnavailable: {{ .Values.podDisruptionBudget.maxUnavailable }}
  selector:
    matchLabels:
      {{- include "admission-webhook-exporter.selectorLabels" . | nindent 6 }}
{{- end }}
