guard:
  enabled: false
rbac:
  writeNamespaces: [sandbox, default]
  aggregation:
    enabled: true
  extraRules:
    - apiGroups: [example.com]
      resources: [widgets]
      verbs: [create]
