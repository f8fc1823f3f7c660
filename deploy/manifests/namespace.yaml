apiVersion: v1
kind: Namespace
metadata:
  name: admission-webhook-exporter
  labels:
    # The account may create a pod here. Where no guard refuses that, this keeps the pod off the node's files.
    pod-security.kubernetes.io/enforce: restricted
