{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "admission-webhook-exporter.fullname" . }}
  namespace: {{ default (include "admission-webhook-exporter.namespace" .) .Values.serviceMonitor.namespace | quote }}
  labels:
    {{- include "admission-webhook-exporter.labels" (list . .Values.serviceMonitor.additionalLabels) | nindent 4 }}
spec:
  namespaceSelector:
    matchNames: [{{ include "admission-webhook-exporter.namespace" . | quote }}]
  selector:
    matchLabels:
      {{- include "admission-webhook-exporter.selectorLabels" . | nindent 6 }}
  endpoints:
    - port: metrics
      {{- range $key, $value := pick .Values.serviceMonitor "interval" "scrapeTimeout" "scheme" "tlsConfig" "basicAuth" "metricRelabelings" }}
      {{- with $value }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      relabelings:
        # The operator would name the job after the Service, which follows the release's name.
        - action: replace
          targetLabel: job
          replacement: {{ quote .Values.serviceMonitor.job }}
        {{- with .Values.serviceMonitor.relabelings }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
