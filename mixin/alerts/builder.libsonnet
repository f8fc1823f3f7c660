// Builds alerts, and the pieces of their expressions and descriptions.
function(q) {
  local a = self,
  local prefix = 'AdmissionWebhook',

  alert(name, expr, summary, description, wait=null):: {
    alert: prefix + name,
    expr: expr,
    [if wait != null then 'for']: wait,
    labels: { severity: q.severities[name] },
    annotations: {
      summary: summary,
      description: std.join(' ', description),
      runbook_url: q.runbookURLPattern % std.asciiLower(prefix + name),
    },
  },

  // An alert that reads its own state can have a lower bar for going on than for starting.
  // keep_firing_for cannot, and older PrometheusRule CRDs drop that field.
  firing(names, state='firing'):: 'ALERTS{alertname%s"%s", alertstate="%s"}' % [
    if std.length(names) == 1 then '=' else '=~',
    std.join('|', [prefix + name for name in names]),
    state,
  ],

  // Adds the Service's labels to a condition on webhooks, and keeps those with the failure policy.
  // topk prevents a matching error while two exporters disagree on the Service.
  about(condition, fragments={}, policy=null, keep=''):: q.expr(|||
    group by (%(kept)s) (
      %(condition)s
    )
    * on (%(webhook)s) group_left (service_namespace, service_name)
    topk by (%(webhook)s) (1, webhook:admission_webhook_info:group%(policy)s)
  |||, {
    kept: q.list([q.webhook, keep]),
    condition: q.expr(condition, fragments),
    policy: if policy == null then '' else '{failure_policy="%s"}' % policy,
  }),

  // A template that runs `query`, in which each @ stands for the matchers of the alert's labels.
  lookup(query, labels=q.webhookLabels)::
    local matchers = std.join(',', [label + '=%q' for label in labels]);
    local values = std.join('', [' $labels.' + label for label in labels]);
    'printf `%s`%s | query' % [std.strReplace(query, '@', matchers), std.repeat(values, std.length(std.findSubstr('@', query)))],

  inCluster:: if q.cluster == '' then '' else '{{ with $labels.%s }} in cluster {{ . }}{{ end }}' % q.cluster,
  theWebhook:: '{{ $labels.kind }} webhook {{ $labels.webhook }} ({{ $labels.configuration }})' + a.inCluster,

  // The leading class, from the given route if it has one, and the cause. As annotations they can
  // change without making a new alert. A query's results come in any order, so they are sorted.
  evidence(via)::
    local leading = 'webhook_via_class:admission_webhook_probe_errors:leading';
    std.join('', [
      'Leading error class: {{ with %s }}{{ . | sortByLabel "class" | first | label "class" }}{{ else }}none seen{{ end }}. '
      % a.lookup('%s{@,via="%s"} or on () %s{@}' % [leading, via, leading]),
      'Cause: {{ with %s }}{{ . | sortByLabel "cause" | first | label "cause" }}{{ else }}not diagnosed{{ end }}.'
      % a.lookup('webhook_cause:admission_webhook_diagnosis:group{@} or on () last_over_time(webhook_cause:admission_webhook_diagnosis:group{@}[%s])' % q.flappingWindow),
    ]),
}
