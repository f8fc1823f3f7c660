package mixintest_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/model"
)

// This file turns a scenario into the series that exporters with default flags would serve.
// Times are seconds since the start of the test.

const (
	minute   = 60
	hour     = 60 * minute
	day      = 24 * hour
	interval = 30 // of probes, scrapes and evaluations
	end      = hour
)

// when says whether something is so at a time. nil means never.
type when func(t int) bool

func (w when) at(t int) bool { return w != nil && w(t) }

func between(from, until int) when { return func(t int) bool { return from <= t && t < until } }

func since(from int) when { return between(from, 2*end) }

// spells is true for the first `length` seconds of each period.
func spells(from, until, length, period int) when {
	return func(t int) bool { return from <= t && t < until && (t-from)%period < length }
}

// webhook is one webhook and what goes wrong with it.
type webhook struct {
	name, service string
	failOpen      bool

	// fails is a fault of the backend, seen on both routes. The others are seen on one route or replica.
	fails, pathFails, directFails, replicaFails when
	// oneProbe makes a path fault fail only the steady probe, as when a new connection is cut.
	oneProbe bool
	rollout  bool
	// timesOut changes the class of its errors from eof to timeout.
	timesOut when
	// unprobed stops its probes but keeps their last result, as when many webhooks share a hanging Service.
	unprobed when

	masked, unattributed   when
	noService, noEndpoints when
	// gap is why the API server route misses it.
	gap      model.Reason
	noDirect bool
	deleted  when

	// latency is its own, and chainLatency what a probe through the API server takes. The timeout is 10 s.
	// Like other series that a scenario has no use for, durations are otherwise left out to spare promtool.
	latency, chainLatency float64
	expiry                func(t int) int
	risk                  model.Risk
	// realFailures are calls that the API server counts as failed, though no probe does.
	realFailures when
}

// exporter is one scrape target. Its process starts afresh each time `running` turns true.
type exporter struct {
	instance string
	running  when
	// removed means that Prometheus no longer has the target.
	removed, cutOff, stalled when
	// blind exporters see no faults, as when they talk to a different API server.
	blind bool
	// history is how many episodes its first process had counted before the test.
	history int
	// lag delays its probes.
	lag int
	// stretch multiplies the probe interval.
	stretch int
	noGuard bool
	// bare drops those of the exporter's own metrics that the alerts can do without.
	bare bool
}

// series maps a metric and its labels to a value.
type series map[seriesKey]float64

type seriesKey struct{ metric, labels string }

type route struct {
	failing       bool
	followUps     int
	next, episode int
	lastFailure   int
}

// process is the state of one run of an exporter.
type process struct {
	exporter
	series  series
	routes  map[seriesKey]*route
	history int
}

func (p *process) set(metric, labels string, value float64) {
	p.series[seriesKey{"admission_webhook_" + metric, labels}] = value
}

func (p *process) add(metric, labels string, value float64) {
	p.series[seriesKey{"admission_webhook_" + metric, labels}] += value
}

// flag makes a series exist, with the value 1, only while `present` is true.
func (p *process) flag(metric, labels string, present bool) {
	delete(p.series, seriesKey{"admission_webhook_" + metric, labels})
	if present {
		p.set(metric, labels, 1)
	}
}

func number(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

func (w webhook) labels() string {
	return fmt.Sprintf(`kind="validating",configuration="policy",webhook=%q,`, w.name)
}

// tick advances the process to t. Faults are read at t - shift, which moves them against the scrapes.
func (p *process) tick(t, shift int, webhooks []webhook) {
	if p.stalled.at(t - shift) {
		return
	}
	cutOff := p.cutOff.at(t - shift)
	p.set("exporter_apiserver_up", "", number(!cutOff))
	p.set("exporter_guard_present", "", number(!p.noGuard))
	if !p.bare {
		p.set("exporter_snapshot_timestamp_seconds", "", float64(t))
		p.set("exporter_probe_interval_seconds", "", interval)
		p.set("exporter_effective_interval_seconds", `failure_policy="Fail",`, float64(interval*max(p.stretch, 1)))
	}
	for _, w := range webhooks {
		id := w.labels()
		switch {
		case cutOff:
			p.flag("probe_success", id+`via="apiserver",`, false)
			p.flag("probe_success", id+`via="direct",`, false)
		case w.deleted.at(t - shift):
			for key := range p.series {
				if strings.HasPrefix(key.labels, id) {
					delete(p.series, key)
				}
			}
		default:
			p.inventory(w, t-shift)
			p.diagnose(w, t, p.probe(w, model.ViaAPIServer, t, shift), p.probe(w, model.ViaDirect, t, shift))
		}
	}
}

func (p *process) inventory(w webhook, t int) {
	id, policy := w.labels(), model.Fail
	if w.failOpen {
		policy = model.Ignore
	}
	p.set("info", id+fmt.Sprintf(`failure_policy=%q,service_namespace="system",service_name=%q,`, policy, cmp.Or(w.service, w.name)), 1)
	p.set("timeout_seconds", id, 10)
	p.set("service_exists", id, number(!w.noService.at(t)))
	p.set("endpoints", id+`state="ready",`, 2*number(!w.noEndpoints.at(t)))
	if w.risk != "" {
		p.set("risk", id+fmt.Sprintf("risk=%q,", w.risk), 1)
	}
	if w.expiry != nil {
		p.set("certificate_expiry_timestamp_seconds", id+`certificate="serving",`, float64(w.expiry(t)))
	}
}

// probe sends a steady probe or a follow-up on one route, if one is due.
func (p *process) probe(w webhook, via model.Via, t, shift int) *route {
	id, now := w.labels()+fmt.Sprintf("via=%q,", via), t-shift
	r := p.routes[seriesKey{labels: id}]
	if r == nil {
		r = &route{episode: -hour, lastFailure: -hour}
		p.routes[seriesKey{labels: id}] = r
		p.add("probes_total", id, float64(1000*p.history))
		p.add("probe_failures_total", id, float64(p.history))
		p.add("failure_episodes_total", id+`rollout="false",`, float64(p.history))
		p.add("failure_episodes_total", id+fmt.Sprintf(`rollout="%t",`, w.rollout), 0)
		p.set("covered", id, 0)
	}
	steady := (t+p.lag)%(interval*max(p.stretch, 1)) == 0
	if !steady && (r.followUps == 0 || t < r.next) || w.unprobed.at(now) {
		return r
	}
	if gap, inconclusive := w.miss(via, now); gap != "" || inconclusive != "" {
		p.flag("probe_success", id, false)
		if inconclusive != "" {
			p.add("probes_inconclusive_total", id+fmt.Sprintf("reason=%q,", inconclusive), 1)
		}
		if gap != "" {
			p.set("covered", id, 0)
			p.set("uncovered_reason", id+fmt.Sprintf("reason=%q,", gap), 1)
		}
		return r
	}
	p.flag("uncovered_reason", id+`reason="masked",`, false)

	// One result through the API server, or one for each of two replicas.
	failed := []bool{w.fails.at(now) || w.pathFails.at(now) && (steady || !w.oneProbe)}
	latency := cmp.Or(w.chainLatency, w.latency)
	if via == model.ViaDirect {
		all := w.fails.at(now) || w.directFails.at(now)
		failed, latency = []bool{all || w.replicaFails.at(now), all}, cmp.Or(w.latency, 0.01)
	}
	for i := range failed {
		failed[i] = failed[i] && !p.blind
		p.add("probes_total", id, 1)
		p.add("probe_failures_total", id, number(failed[i]))
		if w.latency+w.chainLatency > 0 {
			p.add("probe_duration_seconds_count", id, 1)
			p.add("probe_duration_seconds_sum", id, latency)
		}
		if failed[i] {
			p.add("probe_errors_total", id+fmt.Sprintf("class=%q,", w.class(now)), 1)
		}
		if via == model.ViaDirect {
			replica := w.labels() + fmt.Sprintf(`replica="pod-%d",`, i)
			p.add("replica_probes_total", replica, 1)
			p.add("replica_probe_failures_total", replica, number(failed[i]))
		}
	}
	p.set("covered", id, 1)
	p.set("probe_success", id, number(slices.Contains(failed, false)))
	p.set("last_probe_timestamp_seconds", id, float64(t+1))

	failing := slices.Contains(failed, true)
	r.followUps, r.next = max(r.followUps-1, 0), t+10
	if failing {
		r.lastFailure = t
	}
	if failing && !r.failing {
		r.followUps = 4
		if t-r.episode >= minute {
			r.episode = t
			p.add("failure_episodes_total", id+fmt.Sprintf(`rollout="%t",`, w.rollout), 1)
		}
	}
	r.failing = failing
	return r
}

func (w webhook) class(t int) model.Class {
	if w.timesOut.at(t) {
		return model.ClassTimeout
	}
	return model.ClassEOF
}

// miss says why a probe on the route would prove nothing.
func (w webhook) miss(via model.Via, t int) (gap model.Reason, inconclusive string) {
	switch {
	case via == model.ViaDirect && w.noDirect:
		return model.ReasonDisabled, ""
	case via == model.ViaDirect:
		return "", ""
	case w.gap != "":
		return w.gap, ""
	case w.failOpen:
		return model.ReasonFailOpen, model.FailOpen.String()
	case w.masked.at(t):
		return model.ReasonMasked, model.Masked.String()
	case w.unattributed.at(t):
		return "", model.Unattributed.String()
	}
	return "", ""
}

// diagnose keeps a cause for seven minutes after the last failure, the longest that the exporter does.
func (p *process) diagnose(w webhook, t int, apiserver, direct *route) {
	var cause model.Cause
	switch {
	case t-direct.lastFailure < 7*minute && w.replicaFails != nil:
		cause = model.CauseReplica
	case t-direct.lastFailure < 7*minute:
		cause = model.CauseBackend
	case t-apiserver.lastFailure < 7*minute && w.noDirect:
		cause = model.CauseUnknown
	case t-apiserver.lastFailure < 7*minute:
		cause = model.CausePath
	}
	for _, c := range []model.Cause{model.CauseReplica, model.CauseBackend, model.CauseUnknown, model.CausePath} {
		p.flag("diagnosis", w.labels()+`cause="`+string(c)+`",`, c == cause)
	}
}

// scrape runs one exporter through the test, and returns what each scrape found.
func (e exporter) scrape(webhooks []webhook, ph phase) []series {
	var (
		scrapes []series
		p       *process
	)
	history := e.history
	for t := 0; t <= end+ph.scrape; t += 5 {
		switch running := e.running == nil || e.running(t-ph.fault); {
		case !running:
			p = nil
		case p == nil:
			p = &process{exporter: e, series: series{}, routes: map[seriesKey]*route{}, history: history}
			p.lag += ph.probe
			history = 0
			fallthrough
		default:
			p.tick(t, ph.fault, webhooks)
		}
		if t%interval != ph.scrape {
			continue
		}
		found := series{}
		if !e.removed.at(t - ph.fault) {
			found[seriesKey{metric: "up"}] = number(p != nil)
			if p != nil {
				for key, value := range p.series {
					found[key] = value
				}
			}
		}
		scrapes = append(scrapes, found)
	}
	return scrapes
}

// scrapeAPIServer returns the API server's own counts of failed calls.
func scrapeAPIServer(webhooks []webhook) []series {
	var scrapes []series
	counts := series{}
	for t := 0; t <= end; t += interval {
		found := series{}
		for _, w := range webhooks {
			key := seriesKey{"apiserver_admission_webhook_rejection_count", fmt.Sprintf(`name=%q,type="validating",error_type="calling_webhook_error",`, w.name)}
			if w.failOpen {
				key = seriesKey{"apiserver_admission_webhook_fail_open_count", fmt.Sprintf(`name=%q,type="validating",`, w.name)}
			}
			if counts[key] += number(w.realFailures.at(t)); counts[key] > 0 {
				found[key] = counts[key]
			}
		}
		scrapes = append(scrapes, found)
	}
	return scrapes
}
