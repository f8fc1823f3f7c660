{{- if .Values.guard.enabled }}
{{- /* Capabilities list kinds only when Helm has asked a cluster. */}}
{{- $api := .Capabilities.APIVersions }}
{{- $missing := and ($api.Has "admissionregistration.k8s.io/v1/ValidatingWebhookConfiguration") (not ($api.Has "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy")) }}
{{- if or $missing (semverCompare "<1.30.0-0" .Capabilities.KubeVersion.Version) }}
{{- fail (printf "the guard needs ValidatingAdmissionPolicy v1 (Kubernetes 1.30), which %s does not serve. Set guard.enabled=false, which limits write rights to rbac.writeNamespaces; or, for `helm template`, pass --kube-version" .Capabilities.KubeVersion.Version) }}
{{- end }}
{{- $name := include "admission-webhook-exporter.fullname" . }}
{{- $user := printf "system:serviceaccount:%s:%s" (include "admission-webhook-exporter.namespace" .) (include "admission-webhook-exporter.serviceAccountName" .) }}
{{- /* The exporter finds its guard by these two labels, so nameOverride must not change them. */}}
{{- $labels := include "admission-webhook-exporter.labels" (list . (dict "app.kubernetes.io/name" "admission-webhook-exporter" "app.kubernetes.io/component" "guard")) }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- $labels | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: ["*"]
        apiVersions: ["*"]
        operations: ["*"]
        resources: ["*/*"]
    # These ask who the account is and what it may do. They store nothing.
    excludeResourceRules:
      - apiGroups: [authentication.k8s.io, authorization.k8s.io]
        apiVersions: ["*"]
        operations: [CREATE]
        resources: [selfsubjectreviews, selfsubjectaccessreviews, selfsubjectrulesreviews]
  matchConditions:
    - name: is-the-exporter
      expression: request.userInfo.username == {{ quote $user }}
  validations:
    - expression: has(request.dryRun) && request.dryRun
      reason: Forbidden
      message: the exporter's account may only send dry-run requests
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- $labels | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
