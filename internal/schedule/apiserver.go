package schedule

import (
	"errors"
	"time"

	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/model"
)

const (
	firstBackoff = 250 * time.Millisecond
	maxBackoff   = 8 * time.Second
	// warmUp is how long a returning API server may take to learn of Services and endpoints.
	warmUp = 20 * time.Second
	// stallSlack is how much longer than its timeout a failed call may take on a sound API server.
	stallSlack = time.Second
	// outageLogEvery rate-limits the log while the API server is away.
	outageLogEvery = time.Minute
)

// apiServer is what is known of the API server's own health.
type apiServer struct {
	up  bool
	err error
	// downAt is the last time that it was known to be away, and troubleAt the last sign of any trouble.
	downAt, troubleAt time.Time
	loggedAt          time.Time

	backoff     time.Duration
	backoffAt   time.Time
	pausedUntil time.Time
}

// SetAPIServer takes the result of a heartbeat. While the API server is away the inventory is
// stale too, so both routes pause.
func (s *State) SetAPIServer(err error, now time.Time) {
	api := &s.api
	if api.err != nil {
		api.downAt, api.troubleAt = now, now
	}
	switch {
	case err != nil && now.Sub(api.loggedAt) >= outageLogEvery:
		api.loggedAt = now
		s.Logger.Error("Cannot use the API server; probing is paused until it answers", "err", model.Clean(err.Error()))
	case err == nil && api.err != nil:
		api.backoff, api.pausedUntil = 0, time.Time{}
		s.Logger.Info("The API server answers again")
	}
	if api.up != (err == nil) || !errors.Is(err, api.err) {
		s.touchAll()
	}
	api.up, api.err = err == nil, err
}

// wasAway reports whether the API server has been away at any time since then.
func (api *apiServer) wasAway(since time.Time) bool { return !api.up || !api.downAt.Before(since) }

// learn backs off while the API server fails or throttles probes. Those that were in flight
// together count as one.
func (api *apiServer) learn(unavailable bool, start, now time.Time) {
	switch {
	case start.Before(api.backoffAt):
	case unavailable:
		api.backoff = min(max(2*api.backoff, firstBackoff), maxBackoff)
		api.backoffAt, api.troubleAt, api.pausedUntil = now, now, now.Add(api.backoff)
	default:
		api.backoff, api.pausedUntil = 0, time.Time{}
	}
}

// stalled reports whether a timeout came so late that the API server may have been frozen, too
// briefly for a heartbeat to notice. Queueing looks the same, so only the first of a run is let off.
func (f *Flight) stalled(o model.Outcome) bool {
	j := f.job
	first := j.usualTime > 0 && !f.start.After(j.troubledSince)
	return first && o.Class == model.ClassTimeout && f.response.Duration > o.Webhook.Timeout+j.usualTime+stallSlack
}

// excuses reports whether a failure is the API server's own: it stalled during the call, or has
// only just started and denies a Service that the inventory knows to be there.
func (api *apiServer) excuses(o model.Outcome, backend *model.Backend, start time.Time) bool {
	if api.wasAway(start) {
		return true
	}
	warming := !api.troubleAt.IsZero() && start.Sub(api.troubleAt) < warmUp
	return warming && backend != nil && backend.Counts().Ready > 0 && (o.Class == model.ClassServiceNotFound || o.Class == model.ClassNoEndpoints)
}
