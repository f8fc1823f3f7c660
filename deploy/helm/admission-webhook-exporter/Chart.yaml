apiVersion: v2
name: admission-webhook-exporter
description: Probes a cluster's admission webhooks with dry-run requests and exports their health to Prometheus
type: application
version: 0.1.0
appVersion: "0.1.0"
keywords: [prometheus, exporter, admission, webhook, monitoring]
annotations:
  artifacthub.io/license: Apache-2.0
