package schedule

import (
	"cmp"
	"hash/fnv"
	"maps"
	"slices"
	"time"

	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/model"
)

// burstPatience is how long a burst waits for room before it is left out.
const burstPatience = 10 * time.Second

// chooseBursts gives each server the job of its narrowest fail-closed webhook. Where two servers
// share that job only one bursts, since bursts closer than the idle timeout find warm connections.
func (s *State) chooseBursts() {
	s.bursts = nil
	if s.Burst == 0 {
		return
	}
	taken := map[*job]bool{}
	for _, name := range slices.Sorted(maps.Keys(s.servers)) {
		srv := s.servers[name]
		eligible := slices.DeleteFunc(slices.Clone(srv.targets), func(t *target) bool {
			return t.job == nil || !t.entry.Webhook.FailsClosed() || t.refusals[t.job.request.Key].gap != nil ||
				slices.ContainsFunc(t.job.request.Chain, func(w *model.Webhook) bool { return s.targets[w.ID].entry.Settings.NoBursts })
		})
		srv.burstJob = nil
		if len(eligible) > 0 {
			narrowest := slices.MinFunc(eligible, func(a, b *target) int {
				return cmp.Or(cmp.Compare(a.entry.Breadth, b.entry.Breadth), cmp.Compare(len(a.job.request.Chain), len(b.job.request.Chain)))
			})
			if !taken[narrowest.job] {
				taken[narrowest.job], srv.burstJob = true, narrowest.job
				s.bursts = append(s.bursts, srv)
			}
		}
		if srv.burstJob == nil {
			srv.burstAt = time.Time{}
		}
	}
}

func (s *State) burstInterval() time.Duration { return scaled(s.BurstInterval, s.stretch.burst) }

// planBurst sets the next burst by the wall clock and the server's name alone, so that the bursts
// of several exporters coincide and leave the connections time to idle out.
func (s *State) planBurst(srv *server, now time.Time) {
	switch {
	case !s.SingleRound:
		hash := fnv.New64a()
		_, _ = hash.Write([]byte(srv.name))
		// Names that differ in one letter must still land far apart.
		const mixer = 0x9e3779b97f4a7c15
		srv.burstAt = nextTick(now, s.burstInterval(), float64((hash.Sum64()*mixer)>>11)/(1<<53))
	case srv.burstDone:
		srv.burstAt = time.Time{}
	default:
		srv.burstAt = now
	}
}

// mayBurst is the rule of doing no harm: the last probe was answered, and nothing that the burst
// would load takes over a quarter of its timeout.
func (s *State) mayBurst(srv *server, now time.Time) bool {
	j := srv.burstJob
	sluggish := func(t *target, j *job) bool {
		_, took, _ := t.health.Direct(s.conditions(t, now))
		if j != nil {
			took = max(took, j.answerTime)
		}
		return took > t.entry.Webhook.Timeout/4
	}
	return j.answerTime > 0 &&
		!slices.ContainsFunc(srv.targets, func(t *target) bool { return sluggish(t, t.job) }) &&
		!slices.ContainsFunc(j.request.Chain, func(w *model.Webhook) bool { return sluggish(s.targets[w.ID], j) })
}

// launchBursts sends the bursts that are due. It reports whether one is waiting for the budget,
// which steady probes must then leave alone.
func (s *State) launchBursts(orders *Orders, l *load, now time.Time) (saving bool) {
	for _, srv := range s.bursts {
		j := srv.burstJob
		if srv.burstAt.IsZero() || srv.burstAt.After(now) {
			orders.wakeAt(srv.burstAt)
			continue
		}
		if s.SingleRound && (j.unjudged > 0 || !j.extraAt.IsZero()) {
			continue
		}
		size := min(s.Burst, s.MaxInFlight-l.total)
		if j.slowBurst {
			size = min(size, s.maxSlow()-l.slow)
		}
		switch {
		case !s.mayBurst(srv, now), !s.SingleRound && now.Sub(srv.burstAt) > min(burstPatience, s.BurstInterval/2):
		case size < max(1, min(s.Burst, s.maxSlow())/2), l.overdue[srv]:
			orders.wakeAt(now.Add(pollBlocked))
			continue
		case !s.budget.take(size, now):
			orders.wakeAt(now.Add(s.pollBudget()))
			saving = true
			continue
		default:
			j.slowBurst = false
			for range size {
				s.launch(orders, l, j, model.TriggerBurst, now)
			}
		}
		srv.burstDone = true
		s.planBurst(srv, now)
		orders.wakeAt(srv.burstAt)
	}
	return saving
}
