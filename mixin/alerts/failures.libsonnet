// Alerts on failing calls. Their order matters: each may read the state of those above it.
function(q, a)
  local episodes(via) = 'webhook_via:admission_webhook_failure_episodes:window{via=~"%s"}' % via;
  local wasDown = 'max_over_time(webhook:admission_webhook_down:group[%ds])' % (q.seconds(q.downHold) + q.seconds(q.scrapeInterval));
  local direct = 'webhook_via:admission_webhook_probe_success:min{via="direct"}';
  local directFailed = 'min_over_time(%s[%s]) == 0' % [direct, q.downHold];
  local recurring(counter) = {
    often: '%s >= %d' % [q.rises(counter, q.recurringWindow), q.recurringScrapes],
    lately: q.rises(counter, q.recurringPause) + ' > 0',
    notOver: q.rises(counter, q.recurringHold) + ' > 0',
  };
  local pages = a.firing(['Down', 'Flapping']);

  [
    a.alert(
      'ReplicaFailing',
      a.about(|||
        (
          %(often)s
          and %(lately)s
          and admission_webhook_replica_probes_total{%(sel)s}
          and on (%(webhook)s, instance) (
            changes(admission_webhook_replica_probes_total{%(sel)s}[%(recurringPause)s]) > 0
            and admission_webhook_replica_probes_total{%(sel)s}
            unless %(lately)s
          )
        )
        or
        (
          %(notOver)s
          and on (%(webhook)s, replica) %(firing)s
        )
      |||, recurring('admission_webhook_replica_probe_failures_total{%(sel)s}' % q) { firing: a.firing(['ReplicaFailing']) }, keep='replica'),
      'One replica of an admission webhook keeps failing.',
      ['Replica {{ $labels.replica }} of the %s is ready but keeps failing direct probes, while others answer.' % a.theWebhook, a.evidence('direct')],
      q.recurringFor,
    ),

    // It reads the exporter's series, not the recorded ones, which could be one evaluation late.
    a.alert(
      'Down',
      a.about(|||
        (
          %(isDown)s
        )
        or
        (%(wasDown)s and on (%(webhook)s) %(firing)s)
      |||, { isDown: q.down(q.stale), wasDown: wasDown, firing: a.firing(['Down']) }, 'Fail'),
      'A fail-closed admission webhook is down.',
      ['The API server cannot call the %s, so it refuses every write that matches.' % a.theWebhook, a.evidence('apiserver')],
      q.downFor,
    ),

    a.alert(
      'Flapping',
      a.about(|||
        %(episodes)s >= %(flappingEpisodes)d
        or
        (%(episodes)s > 0 and on (%(webhook)s) %(either)s)
        or
        (%(replicaFailing)s and on (%(webhook)s) %(firing)s)
      |||, {
        episodes: episodes('apiserver'),
        either: a.firing(['Flapping', 'ReplicaFailing']),
        replicaFailing: a.firing(['ReplicaFailing']),
        firing: a.firing(['Flapping']),
      }, 'Fail'),
      'A fail-closed admission webhook fails intermittently.',
      ['Calls from the API server to the %s fail now and then, and each failure refuses a write.' % a.theWebhook, a.evidence('apiserver')],
    ),

    // A blip leaves the diagnosis behind for minutes, so the diagnosis alone must last pathFor.
    // Once a webhook pages, this fires in the same evaluation, and it lasts as long as those pages.
    local diagnosed = 'webhook_cause:admission_webhook_diagnosis:group{cause="path"}';
    local several(webhooks) = q.expr(|||
      count by (%(cluster)s) (group by (%(server)s) (
        webhook:admission_webhook_info:group{failure_policy="Fail"}
        and on (%(webhook)s) (
          %(webhooks)s
        )
      )) >= %(pathServices)d
    |||, { server: q.list([q.cluster, 'service_namespace', 'service_name', 'url_host']), webhooks: webhooks });
    a.alert(
      'PathBroken',
      q.expr(|||
        (
          %(now)s
          and on (%(cluster)s) (%(pages)s and on (%(webhook)s) %(diagnosed)s or %(firing)s)
        )
        or
        %(lasting)s
        or
        (
          group by (%(cluster)s) (%(pages)s and on (%(webhook)s) webhook:admission_webhook_path_suspected:group)
          and on (%(cluster)s) %(firing)s
        )
      |||, {
        diagnosed: diagnosed,
        pages: pages,
        firing: a.firing(['PathBroken']),
        now: several(diagnosed),
        lasting: several(q.expr(|||
          %(diagnosed)s
          and %(diagnosed)s offset %(half)ds
          and %(diagnosed)s offset %(pathFor)s
          unless on (%(webhook)s) %(rollouts)s > 0
        |||, {
          diagnosed: diagnosed,
          half: q.seconds(q.pathFor) / 2,
          rollouts: q.rises('admission_webhook_failure_episodes_total{%(sel)s, via="apiserver", rollout="true"}' % q, q.pathFor),
        })),
      }),
      'The API server cannot reliably reach several admission webhooks.',
      [
        'Calls from the API server%s fail for several Services whose replicas all answer directly.' % a.inCluster,
        'Look at what lies between: the tunnel, a firewall, a proxy or the CNI.',
        'Affected:{{ range %s | sortByLabel "url_host" | sortByLabel "service_namespace" | sortByLabel "service_name" }} {{ with .Labels.service_name }}{{ . }}{{ end }}{{ with .Labels.service_namespace }}.{{ . }}{{ end }}{{ with .Labels.url_host }}{{ . }}{{ end }}{{ end }}.'
        % a.lookup(
          'group by (service_namespace, service_name, url_host) (webhook:admission_webhook_info:group{@} and on (%(webhook)s) webhook:admission_webhook_path_suspected:group)' % q,
          if q.cluster == '' then [] else [q.cluster],
        ),
      ],
    ),

    // Alertmanager inhibits by label, and the cause is not a label. This alert carries it over.
    a.alert(
      'BehindBrokenPath',
      a.about('webhook:admission_webhook_path_suspected:group and on (%(cluster)s) %(firing)s', { firing: a.firing(['PathBroken']) }),
      'AdmissionWebhookPathBroken explains this webhook\'s failures.',
      ['The %s is behind the broken path. This alert exists to inhibit its pages.' % a.theWebhook, a.evidence('apiserver')],
    ),

    a.alert(
      'FailingOpen',
      a.about(|||
        webhook:admission_webhook_down:group
        or %(direct)s == 0
        or %(episodes)s >= %(flappingEpisodes)d
        or %(replicaFailing)s
        or (
          (%(wasDown)s or %(directFailed)s or %(episodes)s > 1)
          and on (%(webhook)s) %(firing)s
        )
      |||, {
        direct: direct,
        directFailed: directFailed,
        episodes: episodes('apiserver|direct'),
        wasDown: wasDown,
        replicaFailing: a.firing(['ReplicaFailing']),
        firing: a.firing(['FailingOpen']),
      }, 'Ignore'),
      'A fail-open admission webhook is failing.',
      ['The %s is failing, so writes go through without it.' % a.theWebhook, a.evidence('direct')],
      q.downFor,
    ),

    a.alert(
      'DirectProbesFailing',
      a.about(|||
        (
          %(direct)s == 0
          or (%(episodes)s >= %(flappingEpisodes)d unless on (%(webhook)s) (%(replicaPending)s or last_over_time(%(replicaFailing)s[%(flappingWindow)s])))
          or ((%(directFailed)s or %(episodes)s > 1) and on (%(webhook)s) %(firing)s)
        )
        unless on (%(webhook)s) (webhook:admission_webhook_down:group or %(others)s)
      |||, {
        direct: direct,
        directFailed: directFailed,
        episodes: episodes('direct'),
        replicaPending: a.firing(['ReplicaFailing'], 'pending'),
        replicaFailing: a.firing(['ReplicaFailing']),
        firing: a.firing(['DirectProbesFailing']),
        others: a.firing(['Down', 'Flapping', 'ReplicaFailing']),
      }, 'Fail'),
      'A fail-closed admission webhook fails direct probes.',
      ['The %s fails direct probes, though probes through the API server show no outage.' % a.theWebhook, a.evidence('direct')],
      q.directFailingFor,
    ),

    a.alert(
      'ChainFailing',
      a.about(|||
        (%(often)s and %(lately)s)
        or
        (%(notOver)s and on (%(webhook)s) %(firing)s)
      |||, recurring('admission_webhook_probes_inconclusive_total{%(sel)s, reason="unattributed"}' % q) { firing: a.firing(['ChainFailing']) }),
      'Writes fail in a chain of admission webhooks, and the error names none of them.',
      ['Probes that meet the %s keep failing without naming a webhook. The fault may be in another webhook of the chain.' % a.theWebhook, a.evidence('direct')],
      q.recurringFor,
    ),

    // The API server's counters include the probes, so this stays quiet once the probes have raised an alert.
    local failedCalls(metric, matcher) = q.expr(|||
      label_replace(label_replace(label_replace(
        rate(%(metric)s{%(matchers)s}[%(realTrafficWindow)s]) > 0,
      "webhook", "$1", "name", "(.*)"), "kind", "validating", "", ""), "kind", "mutating", "type", "admit")
    |||, { metric: metric, matchers: q.list([q.apiserverSelector, matcher]) });
    a.alert(
      'RealTrafficFailing',
      a.about(|||
        webhook:admission_webhook_info:group
        and on (%(name)s) (
          %(refused)s
          or
          %(skipped)s
        )
        unless on (%(name)s) %(others)s
      |||, {
        name: q.list([q.cluster, 'kind', 'webhook']),
        refused: failedCalls('apiserver_admission_webhook_rejection_count', 'error_type="calling_webhook_error"'),
        skipped: failedCalls('apiserver_admission_webhook_fail_open_count', ''),
        others: a.firing(['Down', 'Flapping', 'FailingOpen']),
      }),
      'The API server reports failed calls to an admission webhook that probes do not see.',
      ['The API server keeps counting failed calls to the %s.' % a.theWebhook, a.evidence('apiserver')],
      q.realTrafficFor,
    ),
  ]
