package detection

import (
	"slices"
	"strings"
	"time"

	"github.com/admissionwebhookexporter/admission-webhook-exporter/bench/rig"
	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/mixintest"
)

// alert is the first firing of an alert.
type alert struct {
	// name lacks the prefix that all share.
	name  string
	pages bool
	at    time.Time
}

// startPrometheus scrapes each watcher's exporters as a cluster of its own, with the default rules.
func (r *run) startPrometheus() *mixintest.Prometheus {
	mixin, err := mixintest.Render("")
	rig.Check(r.T, err, "rendering the rules")
	options := mixintest.PrometheusOptions{Dir: r.Cluster.Dir, Mixin: mixin, Interval: scrapeInterval}
	for _, w := range r.withExporters() {
		job := mixintest.Job{Name: w.name, Labels: map[string]string{"job": mixintest.ExporterJob, "cluster": w.name}}
		for _, e := range w.exporters {
			job.Targets = append(job.Targets, strings.TrimPrefix(e.URL, "http://"))
		}
		options.Jobs = append(options.Jobs, job)
	}
	prometheus, err := mixintest.StartPrometheus(r.T.Context(), options)
	rig.Check(r.T, err, "starting Prometheus")
	r.T.Cleanup(prometheus.Stop)
	return prometheus
}

// readAlerts gives each subject its alerts, and returns those that are about no single webhook.
func (r *run) readAlerts(prometheus *mixintest.Prometheus, since time.Time) map[*watcher][]alert {
	ctx := r.T.Context()
	rig.Check(r.T, prometheus.CheckRules(ctx), "evaluating the rules")
	shared := map[*watcher][]alert{}
	for _, w := range r.withExporters() {
		// Silence means nothing unless the rules had data.
		recorded, err := prometheus.Query(ctx, `webhook:admission_webhook_info:group{cluster="`+w.name+`"}`)
		rig.Check(r.T, err, "reading the recording rules")
		if len(recorded) == 0 {
			r.T.Fatalf("Prometheus has recorded nothing of %q; a smoke test needs about 45s", w.title)
		}

		firing, err := prometheus.QueryRange(ctx, `group by (alertname, severity, configuration) (ALERTS{alertstate="firing", cluster="`+w.name+`"})`, since, time.Now(), time.Second)
		rig.Check(r.T, err, "reading the alerts")
		byConfiguration := map[string][]alert{}
		for _, series := range firing {
			name := string(series.Metric["configuration"])
			byConfiguration[name] = append(byConfiguration[name], alert{
				name:  strings.TrimPrefix(string(series.Metric["alertname"]), "AdmissionWebhook"),
				pages: series.Metric["severity"] == "critical",
				at:    series.Values[0].Timestamp.Time(),
			})
		}
		for _, alerts := range byConfiguration {
			slices.SortFunc(alerts, func(a, b alert) int { return a.at.Compare(b.at) })
		}
		for _, s := range w.subjects {
			s.alerts = byConfiguration[s.Configuration.Name]
		}
		shared[w] = byConfiguration[""]
	}
	return shared
}
