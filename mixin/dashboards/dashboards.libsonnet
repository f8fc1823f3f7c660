{
  local q = (import '../lib/promql.libsonnet')($._config),
  local g = (import 'builder.libsonnet')(q),

  grafanaDashboards+:: {
    'admission-webhooks.json': (import 'fleet.libsonnet')(q, g),
    'admission-webhook.json': (import 'webhook.libsonnet')(q, g),
  },
}
