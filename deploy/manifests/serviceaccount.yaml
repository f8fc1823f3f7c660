# Rendered from the chart by 'make deploy'. Do not edit.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "admission-webhook-exporter"
  namespace: "admission-webhook-exporter"
  labels:
    app.kubernetes.io/instance: admission-webhook-exporter
    app.kubernetes.io/name: admission-webhook-exporter
    app.kubernetes.io/version: 0.1.0
automountServiceAccountToken: false
