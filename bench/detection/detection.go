// Package detection stages incidents in real time, and tabulates what each way of watching makes of them.
package detection

import (
	"context"
	"flag"
	"fmt"
	"log"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/admissionwebhookexporter/admission-webhook-exporter/bench/rig"
	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/testcluster/exporter"
	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/testcluster/incident"
)

const (
	// pageWithin is how soon flapping must page. A full run lasts one evaluation longer.
	pageWithin     = 15 * time.Minute
	scrapeInterval = 30 * time.Second
	fullRun        = pageWithin + scrapeInterval
	// warmUp lets every watcher, and the recording rules, see the webhooks healthy first.
	warmUp = 75 * time.Second
	// copies is how often each watcher gets an incident that chance decides.
	copies = 3
)

// Options are the benchmark's flags.
type Options struct{ smoke time.Duration }

// AddFlags defines them.
func AddFlags(flags *flag.FlagSet) *Options {
	o := &Options{}
	flags.DurationVar(&o.smoke, "smoke", 0, "detection: watch for only this long, to test the benchmark itself")
	return o
}

// watcher is one way of watching. Each has its own copies of the incidents, because the API server
// keeps a pool of connections for each webhook and any caller changes it.
type watcher struct {
	// name is part of its incidents' names, and its cluster label in Prometheus.
	name, title string
	subjects    []*subject
	exporters   []*exporter.Exporter
}

type run struct {
	*rig.Rig
	full, loop, pair, warm, blackbox, endpoints *watcher

	// ctx ends when the watching does, or when one of the tasks fails.
	ctx   context.Context
	tasks *errgroup.Group

	length          time.Duration
	blackboxVersion string
}

func isRandom(s incident.Scenario) bool {
	return s.Name == incident.FlakyTunnel.Name || s.Name == incident.StallingReplica.Name
}

// Run runs the benchmark and prints its section.
func (o *Options) Run(setting *rig.Rig) {
	ctx, stop := context.WithCancel(setting.T.Context())
	defer stop()
	r := &run{Rig: setting, length: fullRun}
	r.tasks, r.ctx = errgroup.WithContext(ctx)
	calm := warmUp
	if o.smoke > 0 {
		r.length, calm = o.smoke, min(warmUp, o.smoke)
	}

	log.Print("staging the incidents")
	all := incident.Scenarios()
	slices.SortStableFunc(all, inTableOrder)
	random := slices.DeleteFunc(slices.Clone(all), func(s incident.Scenario) bool { return !isRandom(s) })
	r.full = r.stage("full", "Exporter", all)
	r.loop = r.stage("loop", "Sequential loop", all)
	r.pair = r.stage("pair", "Two replicas", random)
	r.warm = r.stage("warm", "Warm connections", random)
	r.blackbox = r.stage("blackbox", "blackbox_exporter", all)
	// Reading endpoints disturbs nothing, so it needs no copies.
	r.endpoints = &watcher{title: "Ready endpoints"}
	for _, s := range r.blackbox.subjects {
		r.endpoints.subjects = append(r.endpoints.subjects, &subject{Incident: s.Incident})
	}

	r.watchWithExporters(r.full, 1, "--probe.direct=on")
	r.watchWithExporters(r.loop, 1, "--probe.direct=off", "--probe.burst=0")
	r.watchWithExporters(r.pair, 2, "--probe.direct=on")
	r.watchWithExporters(r.warm, 1, "--probe.direct=on")
	r.keepWarm(r.warm)
	r.watchWithBlackbox(r.blackbox)
	r.watchEndpoints(r.endpoints)
	prometheus := r.startPrometheus()

	log.Printf("watching healthy webhooks for %s", calm)
	began := time.Now()
	r.wait(calm)
	r.startFaults()
	log.Printf("watching the incidents for %s", r.length)
	r.wait(r.length)
	stop()
	rig.Check(r.T, r.tasks.Wait(), "watching")

	shared := r.readAlerts(prometheus, began)
	r.print(shared)
}

func (r *run) withExporters() []*watcher { return []*watcher{r.full, r.loop, r.pair, r.warm} }

func (r *run) stage(name, title string, scenarios []incident.Scenario) *watcher {
	w := &watcher{name: name, title: title}
	for _, scenario := range scenarios {
		count := 1
		if isRandom(scenario) {
			count = copies
		}
		for i := range count {
			staged := scenario.Stage(r.T, r.Cluster, fmt.Sprintf("-%s-%d", name, i+1), incident.RealTime())
			w.subjects = append(w.subjects, &subject{Incident: staged})
		}
	}
	return w
}

func (r *run) startFaults() {
	for _, w := range r.withExporters() {
		for _, s := range w.subjects {
			s.begin()
			s.Start(r.T)
		}
	}
	for i, s := range r.blackbox.subjects {
		s.begin()
		r.endpoints.subjects[i].begin()
		s.Start(r.T)
	}
}

func (r *run) wait(d time.Duration) {
	select {
	case <-time.After(d):
	case <-r.ctx.Done():
		rig.Check(r.T, r.tasks.Wait(), "watching")
		r.T.Fatalf("interrupted")
	}
}

func (r *run) every(delay, period time.Duration, step func() error) {
	r.tasks.Go(func() error { return rig.Every(r.ctx, delay, period, step) })
}
