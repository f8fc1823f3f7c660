// Alerts on webhooks that work today and may not tomorrow.
function(q, a)
  local blind = 'unless on (%s) %s' % [q.cluster, a.firing(['ExporterDown'])];
  // A gauge that outlasts an exporter restart, which would otherwise resolve the alert and raise it again.
  local recent(metric, matchers='') =
    '(last_over_time(%s{%s}[%s]) %s)' % [metric, q.list([q.sel, matchers]), q.restartGrace, q.unlessStale];
  local values(query, label) = '{{ range %s | sortByLabel "%s" }} {{ .Labels.%s }}{{ end }}' % [a.lookup(query), label, label];

  [
    a.alert(
      'Slow',
      a.about(|||
        webhook_via:admission_webhook_probe_duration_seconds:mean
        > on (%(webhook)s) group_left () %(slowRatio)s * max by (%(webhook)s) %(timeout)s
        unless on (%(webhook)s) %(failing)s
      |||, { timeout: recent('admission_webhook_timeout_seconds'), failing: a.firing(['Down', 'FailingOpen']) }),
      'An admission webhook answers close to its timeout.',
      [
        'The %s takes over %d%% of its timeout' % [a.theWebhook, std.round(q.slowRatio * 100)]
        + '{{ with %s }}: {{ . | first | value | humanizeDuration }} on average, via {{ . | first | label "via" }}{{ end }}.'
          % a.lookup('webhook_via:admission_webhook_probe_duration_seconds:mean{@}'),
        a.evidence('direct'),
      ],
      q.slowFor,
    ),

    local expiry = 'last_over_time(webhook_certificate:admission_webhook_certificate_expiry_timestamp_seconds:min%%s[%s])' % q.restartGrace;
    a.alert(
      'CertificateExpiring',
      a.about(|||
        %(expiry)s - time()
        < clamp(
          %(certificateLifetimeRatio)s * last_over_time(webhook_certificate:admission_webhook_certificate_lifetime_seconds:estimate[%(restartGrace)s]),
          0, %(warning)d
        )
        %(blind)s
      |||, { expiry: expiry % '', warning: q.seconds(q.certificateWarning), blind: blind }, keep='certificate'),
      'An admission webhook\'s certificate is about to expire.',
      [
        'The {{ $labels.certificate }} certificate of the %s' % a.theWebhook,
        'ends{{ with %s }} at {{ . | first | value | humanizeTimestamp }}{{ end }} and has not been replaced.'
        % a.lookup(expiry % '{@}', q.webhookLabels + ['certificate']),
        a.evidence('direct'),
      ],
      q.certificateFor,
    ),

    a.alert(
      'Risky',
      a.about('%(risk)s == 1', { risk: recent('admission_webhook_risk') }, keep='risk'),
      'An admission webhook\'s configuration can hurt the cluster.',
      ['The %s has the risk {{ $labels.risk }}. Fix it, or accept it in the exporter\'s configuration file.' % a.theWebhook],
      q.adviceFor,
    ),

    // Direct probes cannot page, so they make up only for gaps that the operator cannot close.
    a.alert(
      'Uncovered',
      a.about(|||
        (
          max by (%(webhook)s) %(covered)s == 0
          or on (%(webhook)s) %(fixable)s
        )
        unless on (%(webhook)s) %(excluded)s
        unless on (%(webhook)s) (%(masked)s and on (%(cluster)s) %(pages)s)
      |||, {
        local gap(reasons) = recent('admission_webhook_uncovered_reason', 'via="apiserver", reason=~"%s"' % reasons),
        covered: recent('admission_webhook_covered'),
        fixable: gap('forbidden|invalid_object|name_taken'),
        excluded: gap('excluded'),
        masked: gap('masked|pending'),
        pages: a.firing(['Down', 'Flapping']),
      }, 'Fail'),
      'A fail-closed admission webhook is not probed.',
      [
        'No probe through the API server reaches the %s, so its failures may not page.' % a.theWebhook,
        'Reason:%s.' % values('group by (reason) (admission_webhook_uncovered_reason{@,via="apiserver"})', 'reason'),
      ],
      q.adviceFor,
    ),
  ]
