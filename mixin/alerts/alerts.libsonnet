{
  local q = (import '../lib/promql.libsonnet')($._config),
  local a = (import 'builder.libsonnet')(q),

  prometheusAlerts+:: {
    groups+: [
      { name: 'admission-webhook-exporter.failures', rules: (import 'failures.libsonnet')(q, a) },
      { name: 'admission-webhook-exporter.advice', rules: (import 'advice.libsonnet')(q, a) },
      { name: 'admission-webhook-exporter.exporter', rules: (import 'exporter.libsonnet')(q, a) },
    ],
  },
}
