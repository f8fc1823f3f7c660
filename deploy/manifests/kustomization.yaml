# For Kubernetes 1.30 and later. On an older cluster use ../manifests-without-guard: kubectl carries on
# past an object that the cluster lacks, and would grant the write rights with no guard on them.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# The guard goes in before the rights that it limits.
sortOptions:
  order: fifo
resources:
  - guard.yaml
  - namespace.yaml
  - serviceaccount.yaml
  - rbac-read.yaml
  - rbac-probe.yaml
  - service.yaml
  - deployment.yaml
