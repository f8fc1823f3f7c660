{
  _config+:: {
    // Picks the exporter's series.
    exporterSelector: 'job="admission-webhook-exporter"',
    // Picks the API server's series. Set it if two jobs scrape the same API server.
    apiserverSelector: '',
    // Keeps clusters apart. Series without this label work too.
    clusterLabel: 'cluster',

    // How often Prometheus scrapes the exporter.
    scrapeInterval: '30s',
    // The exporter's --probe.interval. Used only if you drop the exporter's own interval metrics.
    probeInterval: '30s',
    // The longest exporter restart that firing alerts outlast.
    restartGrace: '5m',

    // Longer than a rollout's blip. Also how long an exporter may stand still before it is
    // distrusted, so keep it at three scrapes or more.
    downFor: '2m',
    // Stops a brief recovery from ending the page.
    downHold: '5m',

    // The window must hold this many spells of the slowest flapping that should page.
    flappingEpisodes: 3,
    flappingWindow: '20m',

    // ReplicaFailing and ChainFailing need new failures in this many scrapes of the window,
    recurringScrapes: 4,
    recurringWindow: '10m',
    // then no pause as long as recurringPause for recurringFor. Keep the pause the shorter.
    recurringPause: '3m',
    recurringFor: '4m',
    // They end after this long without a failure.
    recurringHold: '5m',

    // Raise it if unrelated Services often have NetworkPolicy or firewall faults at once.
    pathServices: 2,
    // How long the diagnosis must last when no webhook pages. One blip leaves it for up to 8 minutes.
    pathFor: '9m',

    directFailingFor: '5m',

    // Keep realTrafficFor above the window, so that one blip stays quiet.
    realTrafficWindow: '5m',
    realTrafficFor: '10m',

    // Mean latency as a share of the webhook's timeout.
    slowRatio: 0.7,
    slowWindow: '5m',
    slowFor: '10m',

    // A certificate must be within both limits: this long, and this share of its lifetime.
    certificateWarning: '7d',
    certificateLifetimeRatio: 0.125,
    // One first seen with less than this left is taken to be short-lived. Raise it to your issuer's duration.
    certificateShortLived: '25h',
    certificateFor: '10m',

    exporterDownFor: '5m',
    // How long a cluster whose series vanished keeps alerting. Lower it if clusters come and go.
    exporterMemory: '1d',
    // The effective interval as a multiple of --probe.interval.
    behindRatio: 2,
    behindWindow: '10m',
    behindFor: '10m',
    guardMissingFor: '10m',

    // For Risky and Uncovered. Keep it well above restartGrace, or passing states will alert.
    adviceFor: '15m',

    // The window of recorded availability, and of the leading error class.
    recentWindow: '5m',

    severities: {
      Down: 'critical',
      Flapping: 'critical',
      PathBroken: 'critical',
      ReplicaFailing: 'warning',
      FailingOpen: 'warning',
      DirectProbesFailing: 'warning',
      ChainFailing: 'warning',
      RealTrafficFailing: 'warning',
      Slow: 'warning',
      CertificateExpiring: 'warning',
      ExporterDown: 'warning',
      ExporterBehind: 'warning',
      GuardMissing: 'warning',
      Risky: 'info',
      Uncovered: 'info',
      BehindBrokenPath: 'info',
    },

    // %s is the alert's name in lower case.
    runbookURLPattern: 'https://github.com/admissionwebhookexporter/admission-webhook-exporter/blob/main/docs/runbooks.md#%s',

    dashboardTags: ['admission-webhook-exporter'],
    dashboardUIDs: { fleet: 'admission-webhooks', webhook: 'admission-webhook' },
  },
}
