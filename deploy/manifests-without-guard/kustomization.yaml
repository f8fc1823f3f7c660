# For Kubernetes before 1.30. The account may write in its own namespace only.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - serviceaccount.yaml
  - rbac-read.yaml
  - rbac-probe.yaml
  - service.yaml
  - deployment.yaml
