apiVersion: v1
kind: Service
metadata:
  name: {{ include "admission-webhook-exporter.fullname" . }}
  namespace: {{ include "admission-webhook-exporter.namespace" . | quote }}
  labels:
    {{- include "admission-webhook-exporter.labels" (list . .Values.service.labels) | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "admission-webhook-exporter.selectorLabels" . | nindent 4 }}
  ports:
    - name: metrics
      port: {{ .Values.service.port }}
      targetPort: metrics
