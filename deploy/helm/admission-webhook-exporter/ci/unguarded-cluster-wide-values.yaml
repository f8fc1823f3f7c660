guard:
  enabled: false
rbac:
  unguardedClusterWideWritesRiskClusterAdmin: true
