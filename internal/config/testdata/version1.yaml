# Every later release must load this file with the same meaning. Add a new file; never edit this one.
version: 1
include: ["*.example.com", "mesh"]
exclude:
  - "legacy/*"
  - "v?.slow.example.com"
labels:
  team: platform
  release: 1.10
annotations:
  example.com/Owner: "Platform team, on call"
webhooks:
  - name: "*"
    interval: 1m
    accepted_risks: [single_replica, blocks_leases]
  - name: vpod.example.com
    namespace: sandbox
    interval: 5m
    bursts: false
    object:
      apiVersion: example.com/v1
      kind: Widget
      spec: {replicas: 2, ratio: 0.5, paused: true, since: 2020-01-02, ports: [80], note: null}
  - name: policy/vpod.example.com
    bursts: true
    accepted_risks: []
