package detection

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/admissionwebhookexporter/admission-webhook-exporter/bench/blackbox"
	"github.com/admissionwebhookexporter/admission-webhook-exporter/bench/rig"
	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/model"
)

// pollInterval is the resolution of an exporter's times.
const pollInterval = time.Second

func (r *run) watchWithExporters(w *watcher, replicas int, flags ...string) {
	subjects := map[model.ID]*subject{}
	var names []string
	for _, s := range w.subjects {
		subjects[s.ID()] = s
		names = append(names, s.Configuration.Name)
	}
	user, flags := r.User(w.name), append(flags, r.Only(w.name, names))
	for range replicas {
		e := r.Start(user, flags...)
		e.AwaitReady(r.T)
		w.exporters = append(w.exporters, e)

		last := map[model.ID]rig.Status{}
		r.every(0, pollInterval, func() error {
			statuses, err := rig.Statuses(r.ctx, e)
			now := time.Now()
			for _, status := range statuses {
				s, before := subjects[status.ID], last[status.ID]
				if s == nil {
					continue
				}
				s.observe(since(before.APIServer, status.APIServer), since(before.Direct, status.Direct), now)
				if status.Diagnosis != nil {
					s.diagnosed(*status.Diagnosis, now)
				}
				last[status.ID] = status
			}
			return err
		})
	}
}

// since reads counters as Prometheus does: a fall is a fresh start.
func since(before, now rig.Route) tally {
	if now.Probes < before.Probes || now.Failures < before.Failures {
		before = rig.Route{}
	}
	return tally{failed: now.Failures - before.Failures, total: now.Probes - before.Probes}
}

func (r *run) watchWithBlackbox(w *watcher) {
	var targets []blackbox.Target
	for _, s := range w.subjects {
		hook := s.Webhook()
		target := blackbox.Target{Name: s.Namespace, Timeout: time.Duration(cmp.Or(hook.TimeoutSeconds, 10)) * time.Second, Request: review(s.Namespace)}
		if s.Service == nil {
			target.URL = *hook.Backend.ClientConfig(hook.CallPath()).URL
		} else {
			target.URL, target.ServerName = "https://"+r.serveClusterIP(s.Service)+hook.CallPath(), s.Service.Host()
		}
		targets = append(targets, target)
	}
	box := blackbox.Start(r.Rig, targets)
	r.blackboxVersion = box.Version
	for i, s := range w.subjects {
		// A target that cannot succeed would seem to detect everything.
		if answered, err := box.Probe(r.ctx, targets[i]); !answered {
			r.T.Fatalf("blackbox_exporter fails on %s while it is healthy (error: %v)", s.Namespace, err)
		}
		r.every(rand.N(scrapeInterval), scrapeInterval, func() error {
			answered, err := box.Probe(r.ctx, targets[i])
			if err == nil {
				s.observe(tally{}, one(!answered), time.Now())
			}
			return err
		})
	}
}

// review is a request for blackbox_exporter to post. The staged webhooks treat all objects alike.
func review(namespace string) *admissionv1.AdmissionRequest {
	return &admissionv1.AdmissionRequest{
		UID: "blackbox", Operation: admissionv1.Create, DryRun: new(true), Namespace: namespace, Name: "probe",
		Kind:     metav1.GroupVersionKind{Version: "v1", Kind: "ConfigMap"},
		Resource: metav1.GroupVersionResource{Version: "v1", Resource: "configmaps"},
		Object:   runtime.RawExtension{Raw: fmt.Appendf(nil, `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"probe","namespace":%q}}`, namespace)},
	}
}

// watchEndpoints sees a fault when a Service has fewer ready endpoints than at first.
func (r *run) watchEndpoints(w *watcher) {
	for _, s := range w.subjects {
		if s.Service == nil {
			continue
		}
		healthy, err := r.readyEndpoints(s.Service)
		rig.Check(r.T, err, "reading endpoints")
		r.every(rand.N(scrapeInterval), scrapeInterval, func() error {
			ready, err := r.readyEndpoints(s.Service)
			if err == nil {
				s.observe(tally{}, one(len(ready) < len(healthy)), time.Now())
			}
			return err
		})
	}
}
