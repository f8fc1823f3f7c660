package schedule

import (
	"math"
	"slices"
	"time"

	"golang.org/x/time/rate"
)

const (
	// budgetWindow is the span over which the request rate is strictly held.
	budgetWindow = 5 * time.Second
	// arrivalJitter lengthens the window, so that the cap also holds as the API server sees the requests.
	arrivalJitter = 1.06
	// Shares of the budget: what is planned in all, leaving room for follow-ups; the most for
	// bursts; and the least for fail-open webhooks.
	plannedShare = 0.85
	burstShare   = 0.3
	openShare    = 0.1
)

// budget caps the rate of dry-runs. The bucket paces them, and the window keeps the bucket's
// allowance for a burst from raising the average.
type budget struct {
	bucket *rate.Limiter
	limit  int
	window time.Duration
	recent []time.Time
}

func newBudget(qps float64, burst int) *budget {
	limit := max(int(qps*budgetWindow.Seconds()), burst, 1)
	return &budget{
		bucket: rate.NewLimiter(rate.Limit(qps), max(burst, int(qps/10)+1)),
		limit:  limit,
		window: scaled(time.Second, arrivalJitter*float64(limit)/qps),
	}
}

func (b *budget) has(n int, now time.Time) bool {
	for len(b.recent) > 0 && now.Sub(b.recent[0]) > b.window {
		b.recent = b.recent[1:]
	}
	return len(b.recent)+n <= b.limit && b.bucket.TokensAt(now) >= float64(n)
}

func (b *budget) take(n int, now time.Time) bool {
	if !b.has(n, now) || !b.bucket.AllowN(now, n) {
		return false
	}
	b.recent = append(b.recent, slices.Repeat([]time.Time{now}, n)...)
	return true
}

// stretch holds the factors by which intervals are lengthened to fit the budget.
type stretch struct{ closed, open, burst float64 }

func (st stretch) of(failsClosed bool) float64 {
	if failsClosed {
		return st.closed
	}
	return st.open
}

// fitBudget stretches bursts first, then fail-open webhooks, and fail-closed ones last.
func (s *State) fitBudget() stretch {
	var closed, open float64
	for _, j := range s.active {
		if j.failsClosed {
			closed += 1 / j.interval.Seconds()
		} else {
			open += 1 / j.interval.Seconds()
		}
	}
	available := plannedShare * s.QPS
	bursts := float64(len(s.bursts)*s.Burst) / s.BurstInterval.Seconds()
	// A whole multiple keeps the bursts of two exporters together.
	st := stretch{burst: max(1, math.Ceil(bursts/max(burstShare*available, available-closed-open)))}
	available -= bursts / st.burst

	forOpen := min(open, max(available-closed, openShare*available))
	st.closed, st.open = 1, 1
	if closed > 0 {
		st.closed = max(1, closed/(available-forOpen))
	}
	if open > 0 {
		st.open = max(st.closed, open/forOpen)
	}
	return st
}
