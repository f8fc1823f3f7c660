// Alerts on the exporter itself, one per cluster however many replicas run.
function(q, a) [
  // absent() alone would stay quiet as long as any other cluster reports.
  a.alert(
    'ExporterDown',
    q.expr(|||
      group by (%(cluster)s) (
        present_over_time(up{%(sel)s}[%(exporterMemory)s])
        or absent_over_time(up{%(sel)s}[%(exporterMemory)s])
      )
      unless on (%(cluster)s) (
        up{%(sel)s} == 1
        %(unlessStale)s
        unless on (%(exporter)s) (
          %(idle)s
          unless on (%(exporter)s) admission_webhook_exporter_effective_interval_seconds{%(sel)s} > %(wait)d
        )
      )
    |||, { wait: q.seconds(q.exporterDownFor) }),
    'Admission webhooks are not being probed.',
    ['Every replica of the exporter%s is gone, stalled, or cut off from the API server. No webhook failure can page.' % a.inCluster],
    q.exporterDownFor,
  ),

  // Without the exporter's own figure, the interval is judged by how often healthy webhooks get a new result.
  a.alert(
    'ExporterBehind',
    q.expr(|||
      group by (%(cluster)s) (
        (
          max by (%(exporter)s) (admission_webhook_exporter_effective_interval_seconds{%(sel)s})
          >= %(behindRatio)s * max by (%(exporter)s) (admission_webhook_exporter_probe_interval_seconds{%(sel)s})
          or
          (
            avg by (%(exporter)s) (
              changes(admission_webhook_last_probe_timestamp_seconds{%(sel)s}[%(behindWindow)s]) > 0
              and admission_webhook_last_probe_timestamp_seconds{%(sel)s} offset %(behindWindow)s
              unless min_over_time(admission_webhook_probe_success{%(sel)s}[%(behindWindow)s]) == 0
            ) < %(results)s
            unless on (%(exporter)s) admission_webhook_exporter_effective_interval_seconds{%(sel)s}
          )
        )
        unless on (%(exporter)s) admission_webhook_exporter_apiserver_up{%(sel)s} == 0
      )
      unless on (%(cluster)s) %(exporterDown)s
    |||, {
      results: q.seconds(q.behindWindow) / (q.behindRatio * q.seconds(q.probeInterval)) - 1,
      exporterDown: a.firing(['ExporterDown']),
    }),
    'Admission webhooks are probed less often than configured.',
    ['The exporter%s has stretched its probe interval %s times or more, so failures take longer to page.' % [a.inCluster, q.behindRatio]],
    q.behindFor,
  ),

  a.alert(
    'GuardMissing',
    q.expr('max by (%(cluster)s) (admission_webhook_exporter_guard_present{%(sel)s} %(unlessStale)s) == 0'),
    'Nothing limits the exporter\'s account to dry-runs.',
    ['The admission policy that refuses real writes by the exporter\'s account%s is missing or ineffective.' % a.inCluster],
    q.guardMissingFor,
  ),
]
