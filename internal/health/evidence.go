package health

import (
	"time"

	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/model"
)

const (
	// A failure counts toward the diagnosis for windowIntervals probe intervals, or, if only a burst
	// could bring it out, across three more bursts.
	windowIntervals = 10
	windowBursts    = 3.5
	// roundsForPath is several, since a replica that fails only some calls can pass one round.
	roundsForPath = 3
)

// evidence is what a diagnosis is drawn from, beside each replica's last failure.
type evidence struct {
	// apiFailure is the latest failure of a call from the API server, and burstFailure the latest in a burst.
	apiFailure, burstFailure time.Time
	// explained is the last moment at which something other than the path accounts for failures.
	explained time.Time
	// unexplained counts the API server's failures since then. suspectedAt is the start of the one
	// that made them enough to suspect the path, and zero before that.
	unexplained int
	suspectedAt time.Time
	// cleanRounds counts the rounds since then in which every replica answered.
	cleanRounds int
}

func (e *evidence) addAPIFailure(span Span, c Conditions) {
	if !e.apiFailedLately(c) {
		e.clearAPIFailures()
	}
	e.apiFailure = span.End
	if span.Burst {
		e.burstFailure = span.End
	}
	// Calls fail while pods come and go, but an established fault of the path outlasts a rollout.
	if span.Rollout && e.unexplained == 0 || !span.Start.After(e.explained) {
		return
	}
	// One is not enough, as a hiccup of the webhook could be over before the next direct probe.
	if e.unexplained++; e.suspectedAt.IsZero() && (e.unexplained >= 2 || c.SingleRound) {
		e.suspectedAt = span.Start
	}
}

func (e *evidence) addRound(span Span, anyFailed bool) {
	if anyFailed {
		e.explained, e.unexplained, e.suspectedAt, e.cleanRounds = span.End, 0, time.Time{}, 0
	} else if !e.suspectedAt.IsZero() && span.Start.After(e.suspectedAt) {
		e.cleanRounds++
	}
}

// replicaLeft drops the failures that went with a failing replica: that fault is over.
func (e *evidence) replicaLeft(failure model.ErrorRecord, now time.Time) {
	if !failure.Time.IsZero() && e.unexplained == 0 {
		e.explained = now
		e.clearAPIFailures()
	}
}

func within(c Conditions, t time.Time) bool {
	return !t.IsZero() && c.Now.Sub(t) <= windowIntervals*c.Interval
}

func (e *evidence) clearAPIFailures() {
	*e = evidence{explained: e.explained}
}

// apiFailedLately reports whether a failure of the API server's calls still counts.
func (e *evidence) apiFailedLately(c Conditions) bool {
	return within(c, e.apiFailure) || !e.burstFailure.IsZero() && c.Now.Sub(e.burstFailure).Seconds() <= windowBursts*c.BurstInterval.Seconds()
}

// blamesPath reports whether the API server's calls failed while the replicas answered.
func (e *evidence) blamesPath(c Conditions) bool {
	return e.cleanRounds >= roundsForPath || c.SingleRound && e.cleanRounds > 0
}

// SuspectsPath reports whether more direct probes would settle if the path is at fault.
func (r *Record) SuspectsPath() bool {
	return !r.evidence.suspectedAt.IsZero() && r.evidence.cleanRounds < roundsForPath
}
