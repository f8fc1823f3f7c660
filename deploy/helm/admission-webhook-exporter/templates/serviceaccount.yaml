{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "admission-webhook-exporter.serviceAccountName" . | quote }}
  namespace: {{ include "admission-webhook-exporter.namespace" . | quote }}
  labels:
    {{- include "admission-webhook-exporter.labels" (list .) | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
automountServiceAccountToken: false
{{- end }}
