// The _config plus the PromQL fragments that rules, alerts and dashboards share, for use with `%`.
function(config) config {
  local q = self,
  local list(items) = std.join(', ', std.filter(function(item) item != '', items)),
  local units = { s: 1, m: 60, h: 3600, d: 86400, w: 604800 },

  list:: list,

  seconds(duration)::
    local unit = duration[std.length(duration) - 1];
    local count = duration[:std.length(duration) - 1];
    assert unit in units && count != '' && std.stripChars(count, '0123456789') == '' :
           '_config: "%s" is not a whole number with one unit, such as 90s or 20m' % duration;
    std.parseInt(count) * units[unit],

  // Fills in a template. A fragment alone on its line keeps that line's indentation.
  expr(template, fragments={})::
    local values = q + fragments;
    local fill(line) =
      local text = std.lstripChars(line, ' ');
      local indent = line[:std.length(line) - std.length(text)];
      indent + std.strReplace(text % values, '\n', '\n' + indent);
    std.join('\n', std.map(fill, std.split(std.rstripChars(template, '\n'), '\n'))),

  sel: config.exporterSelector,

  // Label lists: what identifies a cluster, an exporter process, a webhook, and an alert about one.
  cluster: config.clusterLabel,
  exporter: list([q.cluster, 'job', 'instance']),
  webhookLabels:: std.filter(function(label) label != '', [q.cluster, 'kind', 'configuration', 'webhook']),
  webhook: list(q.webhookLabels),
  subject: list([q.webhook, 'service_namespace', 'service_name']),

  // In how many scrapes a counter rose. Unlike increase(), this is never extrapolated.
  rises(counter, window):: '(changes(%s[%s]) - resets(%s[%s]))' % [counter, window, counter, window],

  // Exporters that have had no verdict on any webhook for a while, though they have some to probe.
  idle: q.expr(|||
    group by (%(exporter)s) (admission_webhook_last_probe_timestamp_seconds{%(sel)s} > 0)
    unless on (%(exporter)s) changes(admission_webhook_last_probe_timestamp_seconds{%(sel)s}[%(downFor)s]) > 0
    unless on (%(exporter)s) changes(admission_webhook_probes_inconclusive_total{%(sel)s, reason!="apiserver"}[%(downFor)s]) > 0
    unless max by (%(exporter)s) (admission_webhook_covered{%(sel)s}) == 0
  |||),

  // Exporters whose series describe the past: cut off from the API server, or stalled. The one-minute
  // test finds a stall before a frozen blip can page; the longer one also works with slow or missing scrapes.
  stale: q.expr(|||
    group by (%(exporter)s) (admission_webhook_exporter_apiserver_up{%(sel)s} == 0)
    or
    group by (%(exporter)s) (
      (%(snapshot)s unless changes(%(snapshot)s[%(downFor)s]) > 0)
      or (changes(%(snapshot)s[1m]) == 0 and count_over_time(%(snapshot)s[1m]) > 1)
    )
    or
    (
      %(idle)s
      unless on (%(exporter)s) %(snapshot)s
    )
  |||, { snapshot: 'admission_webhook_exporter_snapshot_timestamp_seconds{%(sel)s}' % q }),

  unlessStale: 'unless on (%(exporter)s) instance:admission_webhook_exporter_stale:group' % q,

  // Webhooks that the API server cannot call. One exporter's word is enough, because each may be
  // talking to a different API server.
  down(stale):: q.expr(|||
    group by (%(webhook)s) (
      (
        admission_webhook_probe_success{%(sel)s, via="apiserver"} == 0
        or admission_webhook_service_exists{%(sel)s} == 0
        or admission_webhook_endpoints{%(sel)s, state="ready"} == 0
      )
      unless on (%(exporter)s) up{%(sel)s} == 0
      unless on (%(exporter)s) (
        %(staleExporters)s
      )
    )
    unless on (%(webhook)s) admission_webhook_uncovered_reason{%(sel)s, reason="no_resource"}
  |||, { staleExporters: stale }),
}
