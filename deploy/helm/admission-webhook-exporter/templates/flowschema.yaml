{{- if .Values.flowSchema.enabled }}
{{- $name := include "admission-webhook-exporter.fullname" . }}
{{- $version := "v1" }}
{{- if semverCompare "<1.26.0-0" .Capabilities.KubeVersion.Version }}
{{- $version = "v1beta2" }}
{{- else if semverCompare "<1.29.0-0" .Capabilities.KubeVersion.Version }}
{{- $version = "v1beta3" }}
{{- end }}
apiVersion: flowcontrol.apiserver.k8s.io/{{ $version }}
kind: PriorityLevelConfiguration
metadata:
  name: {{ $name }}
  labels:
    {{- include "admission-webhook-exporter.labels" (list .) | nindent 4 }}
spec:
  type: Limited
  limited:
    {{- if eq $version "v1beta2" }}
    assuredConcurrencyShares: {{ .Values.flowSchema.concurrencyShares }}
    {{- else }}
    nominalConcurrencyShares: {{ .Values.flowSchema.concurrencyShares }}
    borrowingLimitPercent: 0
    {{- end }}
    limitResponse:
      type: Queue
      queuing:
        queues: 1
        handSize: 1
        queueLengthLimit: 50
---
apiVersion: flowcontrol.apiserver.k8s.io/{{ $version }}
kind: FlowSchema
metadata:
  name: {{ $name }}
  labels:
    {{- include "admission-webhook-exporter.labels" (list .) | nindent 4 }}
spec:
  matchingPrecedence: {{ .Values.flowSchema.matchingPrecedence }}
  priorityLevelConfiguration:
    name: {{ $name }}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            name: {{ include "admission-webhook-exporter.serviceAccountName" . | quote }}
            namespace: {{ include "admission-webhook-exporter.namespace" . | quote }}
      # Writes only, so that the exporter's reads never queue behind its hanging probes.
      resourceRules:
        - verbs: [create, patch]
          apiGroups: ["*"]
          resources: ["*"]
          namespaces: ["*"]
          clusterScope: true
{{- end }}
