// Package schedule decides what to probe and when, and owns all that the probes have shown. State is
// a pure state machine over events and a given time; Loop is the one goroutine that drives it.
package schedule

import (
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/health"
	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/inventory"
	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/model"
	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/plan"
	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/planner"
)

// Options sets the pace.
type Options struct {
	Interval, BurstInterval time.Duration
	Burst                   int
	QPS                     float64
	MaxInFlight             int
	Direct                  bool
	// SingleRound probes everything once, and follows up, but repeats nothing.
	SingleRound bool
	// Current reports whether a webhook still exists and matches as it did when it was planned.
	Current func(*model.Webhook) bool
	Logger  *slog.Logger
}

// State is the schedule and all results.
type State struct {
	Options
	update  planner.Update
	cluster *inventory.Cluster

	// targets also holds deleted webhooks, for model.Retention; live does not, and is sorted by ID.
	targets map[model.ID]*target
	live    []*target
	servers map[model.Server]*server
	// jobs also holds spare requests that were used before; active does not.
	jobs   map[plan.Key]*job
	active []*job
	bursts []*server
	// The agendas hold active and live by when they are due.
	jobAgenda   agenda[*job]
	roundAgenda agenda[*target]
	// reassigned is set when active, bursts and stretch are out of date.
	reassigned bool
	stretch    stretch
	barred     map[place]refusal
	phases     phases

	flights []*Flight
	rounds  int
	held    []heldResult
	budget  *budget
	api     apiServer

	requests map[model.Via]map[model.Trigger]uint64
	plans    uint64
	// changed is set when a snapshot would differ from the last.
	changed bool
}

// target is one webhook.
type target struct {
	entry  *plan.Entry
	server *server
	health health.Record
	// gone is when it was deleted, and zero while it exists.
	gone time.Time

	// job is the request that is sent for its sake, if there is one.
	job *job
	learning
	direct  directTrack
	changes debouncer

	status   *model.WebhookStatus
	statusAt time.Time
}

// server is a Service or a URL's host, which limits on load apply to.
type server struct {
	name    model.Server
	targets []*target
	backend *model.Backend
	// rolloutAt is the last time that an endpoint was seen terminating or removed.
	rolloutAt time.Time

	speed   speed
	quickAt time.Time
	inRound bool
	reachability
	burstJob *job
	burstAt  time.Time
	// burstDone is set after the one burst of a single round.
	burstDone bool
}

// New returns a State with nothing to probe.
func New(options Options) *State {
	options.Burst = min(options.Burst, options.MaxInFlight)
	s := &State{
		Options: options, cluster: &inventory.Cluster{},
		targets: map[model.ID]*target{}, servers: map[model.Server]*server{}, jobs: map[plan.Key]*job{}, barred: map[place]refusal{},
		budget: newBudget(options.QPS, options.Burst), stretch: stretch{closed: 1, open: 1, burst: 1},
		requests: map[model.Via]map[model.Trigger]uint64{model.ViaAPIServer: {}, model.ViaDirect: {}},
	}
	for _, trigger := range model.Triggers() {
		s.requests[model.ViaAPIServer][trigger] = 0
		if trigger != model.TriggerBurst {
			s.requests[model.ViaDirect][trigger] = 0
		}
	}
	return s
}

// SetPlan takes a plan, or new risks for the same plan.
func (s *State) SetPlan(update planner.Update, now time.Time) {
	if s.SingleRound && !update.Settled {
		return
	}
	previous := s.update.Plan
	s.update = update
	s.touchAll()
	if update.Plan == previous {
		return
	}
	s.plans++
	s.reassigned = true

	planned := map[plan.Key]bool{}
	for _, e := range update.Plan.Entries {
		for _, r := range e.Candidates {
			planned[r.Key] = true
			if j := s.jobs[r.Key]; j != nil {
				j.setRequest(r)
			}
		}
	}
	maps.DeleteFunc(s.jobs, func(key plan.Key, _ *job) bool { return !planned[key] })

	for _, t := range s.live {
		t.gone = now
	}
	for _, srv := range s.servers {
		srv.targets = nil
	}
	retired := s.live
	s.live = make([]*target, len(update.Plan.Entries))
	for i, e := range update.Plan.Entries {
		s.live[i] = s.adopt(e, planned, now)
	}
	slices.SortFunc(s.live, func(a, b *target) int { return a.entry.Webhook.Compare(b.entry.Webhook.ID) })
	s.roundAgenda.set(s.live, func(t *target) *pacing { return &t.direct.pacing })
	for _, t := range retired {
		if !t.gone.IsZero() {
			// Only the counts are worth keeping, and not the old plan behind them.
			t.entry, t.job, t.status, t.direct.kept = &plan.Entry{Webhook: t.entry.Webhook}, nil, nil, nil
		}
	}
	s.SetCluster(s.cluster, now)
}

func (s *State) adopt(e *plan.Entry, planned map[plan.Key]bool, now time.Time) *target {
	w := e.Webhook
	t := s.targets[w.ID]
	if t == nil {
		t = &target{entry: &plan.Entry{}, learning: newLearning()}
		t.direct.phase = s.phases.next(model.ViaDirect)
		s.targets[w.ID] = t
	}
	old, oldJob := t.entry, t.job
	t.entry, t.gone = e, time.Time{}
	if s.servers[w.Server()] == nil {
		s.servers[w.Server()] = &server{name: w.Server()}
	}
	t.server = s.servers[w.Server()]
	t.server.targets = append(t.server.targets, t)

	if len(e.Candidates) == 0 || old.Webhook != nil && old.Webhook.FailurePolicy != w.FailurePolicy {
		t.health.Forget(model.ViaAPIServer)
	}
	if len(e.Reviews) == 0 {
		t.health.Forget(model.ViaDirect)
	}
	t.keepOnly(planned)
	s.assign(t, now)
	if old.Webhook != w || t.job != oldJob || len(old.Reviews) == 0 && len(e.Reviews) > 0 {
		s.nudge(t, now)
	}
	return t
}

// SetCluster takes the state of the webhooks' Services. It does not wait for a plan.
func (s *State) SetCluster(cluster *inventory.Cluster, now time.Time) {
	s.cluster = cluster
	s.touchAll()
	for _, srv := range s.servers {
		if len(srv.targets) == 0 {
			continue
		}
		old, backend := srv.backend, cluster.Backends[srv.targets[0].entry.Webhook.Service]
		if backend == nil {
			// Its watch is starting again, after its webhook was recreated.
			backend = old
		}
		if isTerminating(old) || lostReplica(old, backend) {
			srv.rolloutAt = now
		}
		srv.backend = backend
		for _, t := range srv.targets {
			if old != nil && backend != old {
				s.nudge(t, now)
			}
			t.direct.endpoints = nil
			if s.Direct && len(t.entry.Reviews) > 0 {
				t.direct.endpoints = t.entry.Webhook.Endpoints(backend)
				t.health.SetReplicas(t.direct.endpoints, backend, now)
			} else {
				t.health.SetReplicas(nil, nil, now)
			}
		}
	}
}

func isTerminating(b *model.Backend) bool {
	return b != nil && slices.ContainsFunc(b.Replicas, func(r model.Replica) bool { return r.Terminating })
}

func lostReplica(old, next *model.Backend) bool {
	return old != nil && old != next && slices.ContainsFunc(old.Replicas, func(was model.Replica) bool {
		return !slices.ContainsFunc(next.Replicas, func(is model.Replica) bool { return is.Name == was.Name })
	})
}

// rolloutMemory is how long after an endpoint went away a failure is put down to the rollout.
const rolloutMemory = time.Minute

func (srv *server) inRollout(start time.Time) bool {
	return isTerminating(srv.backend) || !srv.rolloutAt.IsZero() && start.Sub(srv.rolloutAt) <= rolloutMemory
}

// forget drops what has been kept long enough.
func (s *State) forget(now time.Time) {
	maps.DeleteFunc(s.barred, func(_ place, r refusal) bool { return now.After(r.until) })
	if len(s.targets) == len(s.live) && len(s.servers) <= len(s.live) {
		return
	}
	maps.DeleteFunc(s.targets, func(_ model.ID, t *target) bool { return !t.gone.IsZero() && now.Sub(t.gone) > model.Retention })
	used := map[*server]bool{}
	for _, t := range s.targets {
		used[t.server] = true
	}
	maps.DeleteFunc(s.servers, func(_ model.Server, srv *server) bool { return !used[srv] })
}

func (s *State) touch(t *target) { t.statusAt, s.changed = time.Time{}, true }

func (s *State) touchAll() {
	s.changed = true
	for _, t := range s.live {
		s.touch(t)
	}
}
