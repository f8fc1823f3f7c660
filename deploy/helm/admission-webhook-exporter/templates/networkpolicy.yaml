{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "admission-webhook-exporter.fullname" . }}
  namespace: {{ include "admission-webhook-exporter.namespace" . | quote }}
  labels:
    {{- include "admission-webhook-exporter.labels" (list .) | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "admission-webhook-exporter.selectorLabels" . | nindent 6 }}
  policyTypes: [Ingress{{ if .Values.networkPolicy.egress }}, Egress{{ end }}]
  ingress:
    - ports:
        - port: metrics
      {{- with .Values.networkPolicy.ingressFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
  {{- with .Values.networkPolicy.egress }}
  egress:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
