{
  local q = (import '../lib/promql.libsonnet')($._config),
  local record(name, template, fragments={}) = { record: name, expr: q.expr(template, fragments) },

  // What a rule recorded in the last evaluation, however long ago within `memory` that was.
  local previous(name, memory) = 'last_over_time(%s[%s] offset 1ms)' % [name, memory],

  local episodes = 'admission_webhook_failure_episodes_total{%(sel)s, rollout="false"}' % q,

  // increase() would miss the failure that created a class's series.
  local leadingClass(window) = q.expr(|||
    topk by (%(webhook)s, via) (1, max by (%(webhook)s, via, class) (
      %(errors)s - %(errors)s offset %(window)s >= 0 or %(errors)s
    ) > 0)
  |||, { errors: 'admission_webhook_probe_errors_total{%(sel)s}' % q, window: window }),

  local expiry = 'min by (%(webhook)s, certificate) (admission_webhook_certificate_expiry_timestamp_seconds{%(sel)s})' % q,

  prometheusRules+:: {
    groups+: [{
      // Each rule may read the ones above it.
      name: 'admission-webhook-exporter.rules',
      rules: [
        record('instance:admission_webhook_exporter_stale:group', '%(stale)s'),

        // Remembered for a while, so that alerts keep their labels while the exporter restarts.
        record('webhook:admission_webhook_info:group', |||
          group by (%(subject)s, url_host, failure_policy) (
            (admission_webhook_info{%(sel)s} %(unlessStale)s)
            or on (%(webhook)s)
            last_over_time(admission_webhook_info{%(sel)s}[%(restartGrace)s])
          )
        |||),

        record('webhook:admission_webhook_down:group', '%(isDown)s', {
          isDown: q.down('instance:admission_webhook_exporter_stale:group'),
        }),

        // The episodes that each exporter counted since the last evaluation. increase() would extrapolate.
        //  - After a reset, or in a new series, only a young process's first episode is known to be new.
        //  - A process that starts in the middle of a known outage counts it again, so that one is dropped.
        record('instance_webhook_via:admission_webhook_failure_episodes:new', |||
          max by (%(route)s) (
            (
              %(episodes)s - on (%(route)s) group_left () %(previous)s >= 0
              or
              (%(episodes)s == 1 unless on (%(route)s) admission_webhook_probes_total{%(sel)s} > 50)
            )
            unless
            (
              %(episodes)s == 1
              and on (%(route)s) admission_webhook_probe_failures_total{%(sel)s} == admission_webhook_probes_total{%(sel)s}
              and on (%(webhook)s, via) last_over_time(admission_webhook_probe_success{%(sel)s}[%(flappingWindow)s] offset %(scrapeInterval)s) == 0
            )
          )
        |||, {
          route: q.list([q.webhook, 'via', 'job', 'instance']),
          episodes: episodes,
          previous: 'max by (%s, via, job, instance) (%s)'
                    % [q.webhook, previous('instance_webhook_via:admission_webhook_failure_episodes:seen', q.flappingWindow)],
        }),
        record('instance_webhook_via:admission_webhook_failure_episodes:seen', 'max by (%s, via, job, instance) (%s)' % [q.webhook, episodes]),
        record('webhook_via:admission_webhook_failure_episodes:new_avg', |||
          avg by (%(webhook)s, via) (instance_webhook_via:admission_webhook_failure_episodes:new)
        |||),

        // Replicas see the same episodes, so they are never summed. The first count is the most that one
        // exporter saw. The second follows the webhook from a replaced pod to its successor; 0.01 absorbs its rounding.
        record('webhook_via:admission_webhook_failure_episodes:window', |||
          floor(0.01 + max by (%(webhook)s, via) (
            sum_over_time(instance_webhook_via:admission_webhook_failure_episodes:new[%(flappingWindow)s])
            or sum_over_time(webhook_via:admission_webhook_failure_episodes:new_avg[%(flappingWindow)s])
          ))
        |||),

        record('webhook_cause:admission_webhook_diagnosis:group', |||
          group by (%(webhook)s, cause) (admission_webhook_diagnosis{%(sel)s} == 1 %(unlessStale)s)
        |||),

        // Pages outlast the diagnosis, so the path stays the explanation until another cause replaces it.
        record('webhook:admission_webhook_path_suspected:group', |||
          group by (%(webhook)s) (
            webhook_cause:admission_webhook_diagnosis:group{cause="path"}
            or on (%(webhook)s)
            (
              last_over_time(webhook_cause:admission_webhook_diagnosis:group{cause="path"}[%(flappingWindow)s])
              unless on (%(webhook)s) last_over_time(webhook_cause:admission_webhook_diagnosis:group{cause!~"path|unknown"}[%(restartGrace)s])
            )
          )
        |||),

        record('webhook_via_class:admission_webhook_probe_errors:leading', |||
          %(recent)s
          or on (%(webhook)s, via)
          %(earlier)s
        |||, { recent: leadingClass(q.recentWindow), earlier: leadingClass(q.flappingWindow) }),

        // Each evaluation weighs the same, so follow-up probes during a fault don't skew availability.
        record('webhook_via:admission_webhook_probe_success:min', |||
          min by (%(webhook)s, via) (admission_webhook_probe_success{%(sel)s} %(unlessStale)s)
        |||),
        record('webhook_via:admission_webhook_availability:ratio', |||
          avg_over_time(webhook_via:admission_webhook_probe_success:min[%(recentWindow)s])
        |||),

        // Direct where there is any, because a probe through the API server times the whole chain.
        // The mean is exact; a quantile from these buckets cannot tell half a timeout from all of it.
        record('webhook_via:admission_webhook_probe_duration_seconds:mean', |||
          %(direct)s
          or on (%(webhook)s)
          %(apiserver)s
        |||, {
          [via]: q.expr(|||
            sum by (%(webhook)s, via) (rate(admission_webhook_probe_duration_seconds_sum{%(sel)s, via="%(via)s"}[%(slowWindow)s]))
            / (sum by (%(webhook)s, via) (rate(admission_webhook_probe_duration_seconds_count{%(sel)s, via="%(via)s"}[%(slowWindow)s])) > 0)
          |||, { via: via })
          for via in ['direct', 'apiserver']
        }),

        // The time a certificate had left when it replaced the last one, or +Inf if it looks long-lived
        // and no rotation has been seen. The rule carries its own value forward, which spares reading
        // days of samples.
        record('webhook_certificate:admission_webhook_certificate_lifetime_seconds:estimate', |||
          (%(expiry)s > %(previous)s) - time()
          or
          (
            last_over_time(webhook_certificate:admission_webhook_certificate_lifetime_seconds:estimate[1h])
            and %(expiry)s == %(previous)s
          )
          or
          %(expiry)s - time() < %(shortLived)d
          or
          %(expiry)s + Inf
        |||, {
          expiry: expiry,
          previous: previous('webhook_certificate:admission_webhook_certificate_expiry_timestamp_seconds:min', '1h'),
          shortLived: q.seconds(q.certificateShortLived),
        }),
        record('webhook_certificate:admission_webhook_certificate_expiry_timestamp_seconds:min', expiry),

        // 4 down, 3 flapping, 2 degraded, 1 unknown, 0 ok.
        record('webhook:admission_webhook_state:max', |||
          4 * webhook:admission_webhook_down:group
          or
          (
            3 * group by (%(webhook)s) (webhook_via:admission_webhook_failure_episodes:window >= %(flappingEpisodes)d)
            or 2 * group by (%(webhook)s) (
              webhook_cause:admission_webhook_diagnosis:group
              or webhook_via:admission_webhook_probe_success:min == 0
            )
            or 0 * group by (%(webhook)s) (webhook_via:admission_webhook_probe_success:min)
            or group by (%(webhook)s) (webhook:admission_webhook_info:group)
          )
          and on (%(webhook)s) webhook:admission_webhook_info:group
        |||),
      ],
    }],
  },
}
