package schedule

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/model"
)

// pollBlocked is how soon a probe that found no room looks again, if nothing lands before.
const pollBlocked = 250 * time.Millisecond

// Orders is what to send now.
type Orders struct {
	Flights []*Flight
	Rounds  []*Round
	// Wake is when to step again if nothing happens first, or zero if nothing is planned.
	Wake time.Time
}

func (o *Orders) wakeAt(t time.Time) { o.Wake = model.Earliest(o.Wake, t) }

// Step judges the results that have been held long enough, and says what to send.
func (s *State) Step(now time.Time) Orders {
	var orders Orders
	s.release(&orders, now)
	if s.reassigned {
		s.reindex(now)
	}
	if !s.api.up {
		return orders
	}
	l := s.load(now)
	s.launchRounds(&orders, l, now)
	switch {
	case now.Before(s.api.pausedUntil):
		orders.wakeAt(s.api.pausedUntil)
	case s.api.backoff > 0 || !s.launchBursts(&orders, l, now):
		s.launchJobs(&orders, l, now)
	}
	return orders
}

// Finished reports whether a single round has nothing left to do.
func (s *State) Finished(orders Orders) bool {
	return s.update.Plan != nil && s.api.up && orders.Wake.IsZero() && len(s.flights) == 0 && s.rounds == 0
}

func (s *State) pollBudget() time.Duration {
	return min(max(scaled(time.Second, 1/s.QPS), 10*time.Millisecond), pollBlocked)
}

// queued is a probe that is due, with its place in the queue.
type queued[T any] struct {
	item T
	turn time.Duration
}

func inTurn[T any](queue []queued[T]) iter.Seq[T] {
	slices.SortFunc(queue, func(a, b queued[T]) int { return cmp.Compare(a.turn, b.turn) })
	return func(yield func(T) bool) {
		for _, q := range queue {
			if !yield(q.item) {
				return
			}
		}
	}
}

func (s *State) launchJobs(orders *Orders, l *load, now time.Time) {
	var due []queued[*job]
	for j := range s.jobAgenda.due(orders, now) {
		switch at := j.due(); {
		case j.inFlight > 0:
		case j.failsClosed:
			// Fail-closed webhooks get a head start of one interval, which cannot starve the others.
			due = append(due, queued[*job]{j, at.Sub(now) - s.Interval})
		default:
			due = append(due, queued[*job]{j, at.Sub(now)})
		}
	}
	if len(due) > 0 && !s.budget.has(1, now) {
		orders.wakeAt(now.Add(s.pollBudget()))
		return
	}
	for j := range inTurn(due) {
		if !s.admits(l, j, now) {
			orders.wakeAt(now.Add(pollBlocked))
			continue
		}
		if !s.budget.take(1, now) {
			orders.wakeAt(now.Add(s.pollBudget()))
			return
		}
		s.launch(orders, l, j, j.take(now), now)
		s.rest(&j.pacing, j.interval, now)
		if s.api.backoff > 0 {
			// One probe at a time finds out whether the trouble is over.
			s.api.pausedUntil = now.Add(s.api.backoff)
			orders.wakeAt(s.api.pausedUntil)
			return
		}
	}
}

func (s *State) launch(orders *Orders, l *load, j *job, trigger model.Trigger, now time.Time) {
	f := &Flight{
		DryRun: j.probe(), job: j, request: j.request, plan: s.update.Plan, stakes: j.stakes,
		trigger: trigger, start: now, expectedSlow: l.expectsSlow(j) && trigger != model.TriggerBurst,
	}
	j.inFlight++
	j.unjudged++
	j.sent = true
	l.add(f, now)
	s.flights = append(s.flights, f)
	s.requests[model.ViaAPIServer][trigger]++
	orders.Flights = append(orders.Flights, f)
}

// heldResult is a result that waits for the watches to catch up, since it may be about a webhook or
// a replica that was removed a moment ago.
type heldResult struct {
	until time.Time
	judge func(now time.Time)
}

func (s *State) release(orders *Orders, now time.Time) {
	s.held = slices.DeleteFunc(s.held, func(h heldResult) bool {
		if h.until.After(now) {
			orders.wakeAt(h.until)
			return false
		}
		h.judge(now)
		return true
	})
}
