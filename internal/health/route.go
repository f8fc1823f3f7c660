package health

import (
	"maps"
	"slices"
	"time"

	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/model"
)

const (
	historyLength = 40
	// episodeSpacing keeps the count of episodes independent of the probe rate.
	episodeSpacing = time.Minute
	// staleIntervals is how long a result stands without another.
	staleIntervals = 3
)

// Span is when a probe ran, and under what circumstances.
type Span struct {
	Start, End time.Time
	Burst      bool
	// Rollout is set if an endpoint was terminating or removed within the minute before.
	Rollout bool
}

// route accumulates one route's results. Its maps and slices are replaced and never changed, so
// that snapshots can share them.
type route struct {
	status model.RouteStatus
	// current is set while the last conclusive result may still be reported.
	current, answered bool
	// inconclusive is set if the latest probe proved nothing.
	inconclusive bool
	inRun        bool
	// turnedAt is the start of the probe that began or ended the latest run of failures.
	turnedAt    time.Time
	lastEpisode time.Time
}

func pushed[T any](history []T, limit int, item T) []T {
	return slices.Concat(history[max(0, len(history)+1-limit):], []T{item})
}

func incremented[K comparable](counts map[K]uint64, key K) map[K]uint64 {
	next := make(map[K]uint64, len(counts)+1)
	maps.Copy(next, counts)
	next[key]++
	return next
}

func mark(result model.Result, end time.Time, took time.Duration) model.Mark {
	return model.Mark{UnixMilli: end.UnixMilli(), Seconds: float32(took.Seconds()), Result: result}
}

// count adds one conclusive probe. The class is empty for an answer.
func (r *route) count(class model.Class, took time.Duration) {
	r.status.Probes++
	r.status.Durations.Observe(took)
	if class != "" {
		r.status.Failures++
		r.status.Errors = incremented(r.status.Errors, class)
	}
}

// conclude takes the result of one probe, or of one round of them. It reports whether a run of
// failures began.
func (r *route) conclude(span Span, anyAnswered, anyFailed bool, took time.Duration) bool {
	result := model.Answered
	if anyFailed {
		result = model.Failed
	}
	r.status.History = pushed(r.status.History, historyLength, mark(result, span.End, took))
	r.status.LastProbe, r.inconclusive = span.End, false
	// A probe that hung while a later one finished speaks of the time before the turn.
	if r.current && span.Start.Before(r.turnedAt) {
		return false
	}
	r.current, r.answered, r.status.LatencySeconds = true, anyAnswered, took.Seconds()
	if anyFailed == r.inRun {
		return false
	}
	r.inRun, r.turnedAt = anyFailed, span.Start
	if anyFailed && (r.lastEpisode.IsZero() || span.End.Sub(r.lastEpisode) >= episodeSpacing) {
		r.lastEpisode = span.End
		if span.Rollout {
			r.status.RolloutEpisodes++
		} else {
			r.status.Episodes++
		}
	}
	return anyFailed
}

func (r *route) skip(result model.Result, span Span) {
	r.status.Inconclusive = incremented(r.status.Inconclusive, result)
	r.status.History = pushed(r.status.History, historyLength, mark(result, span.End, span.End.Sub(span.Start)))
	r.inconclusive = true
}

// AnswerLifetime is how long an answer stands while the next probe may just be slow.
func AnswerLifetime(interval time.Duration) time.Duration {
	return staleIntervals*interval + model.WriteDeadline
}

// fresh reports whether the last conclusive result still stands. While the next probe may just be
// slow, an answer stands a little longer, and a failure until that probe is in: behind a hanging
// Service it can queue for minutes.
func (r *route) fresh(c Conditions) bool {
	age, limit := c.Now.Sub(r.status.LastProbe), staleIntervals*c.Interval
	switch {
	case !r.current:
		return false
	case age <= limit:
		return true
	case r.inconclusive || !c.APIServerUp:
		return false
	default:
		return !r.answered || age <= AnswerLifetime(c.Interval)
	}
}

var notYetProbed = model.Gapf(model.ReasonPending, "no probe has reached it yet")

// view gives the route's status. why is the reason for a lack of fresh results, if one is known.
func (r *route) view(c Conditions, why *model.Gap) model.RouteStatus {
	status := r.status
	switch {
	case r.fresh(c):
		status.Success = new(r.answered)
	case why != nil:
		status.Gap = why
	case !r.current:
		status.Gap = notYetProbed
	}
	return status
}
