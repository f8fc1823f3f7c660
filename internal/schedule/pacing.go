package schedule

import (
	"container/heap"
	"math"
	"time"

	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/model"
)

const (
	// propagation is how long an API server may take to act on a changed webhook. Until then a
	// request can succeed without having called it.
	propagation = 500 * time.Millisecond
	// changeQuiet is how long a webhook must stay unchanged before a change brings a probe at once again.
	changeQuiet = 15 * time.Second
	// followUpScale is the interval at which followUpDelays apply. Shorter intervals shrink them.
	followUpScale = 30 * time.Second
)

var followUpDelays = []time.Duration{2 * time.Second, 4 * time.Second, 6 * time.Second, 8 * time.Second, 10 * time.Second, 15 * time.Second}

// phases hands out positions in an interval by the golden ratio, which spreads any number of
// them evenly without moving the earlier ones.
type phases struct{ api, direct float64 }

func (p *phases) next(via model.Via) float64 {
	phase := &p.api
	if via == model.ViaDirect {
		phase = &p.direct
	}
	_, *phase = math.Modf(*phase + math.Phi)
	return *phase
}

// nextTick is the first time after now that lies at the phase of a period of the wall clock.
func nextTick(now time.Time, period time.Duration, phase float64) time.Time {
	past := time.Duration(now.UnixNano()-int64(phase*float64(period))) % period
	return now.Add(period - past)
}

// pacing is when one recurring probe goes next.
type pacing struct {
	phase    float64
	steadyAt time.Time
	// extraAt is a probe out of turn, or zero.
	extraAt time.Time
	extra   model.Trigger

	followUpsLeft int
	followUpsFrom time.Time

	// agenda is nil while the probe is not in use.
	agenda heap.Interface
	place  int
}

// moved must follow every change of steadyAt or extraAt.
func (p *pacing) moved() {
	if p.agenda != nil {
		heap.Fix(p.agenda, p.place)
	}
}

func (p *pacing) cancel() {
	p.steadyAt, p.extraAt = time.Time{}, time.Time{}
	p.moved()
}

// due is zero if nothing is planned.
func (p *pacing) due() time.Time { return model.Earliest(p.steadyAt, p.extraAt) }

func (p *pacing) isDue(now time.Time) bool {
	due := p.due()
	return !due.IsZero() && !due.After(now)
}

func (p *pacing) hurry(at time.Time, trigger model.Trigger) {
	if p.extraAt.IsZero() || at.Before(p.extraAt) {
		p.extraAt, p.extra = at, trigger
		p.moved()
	}
}

// take uses up whatever is due, and says why the probe goes.
func (p *pacing) take(now time.Time) model.Trigger {
	trigger := model.TriggerSteady
	if !p.extraAt.IsZero() && !p.extraAt.After(now) {
		if p.steadyAt.IsZero() || p.steadyAt.After(now) {
			trigger = p.extra
		}
		p.extraAt = time.Time{}
		p.moved()
	}
	return trigger
}

// rest plans the next steady probe, unless one lies within the coming interval.
func (s *State) rest(p *pacing, interval time.Duration, now time.Time) {
	if !s.SingleRound && (!p.steadyAt.After(now) || p.steadyAt.Sub(now) > interval) {
		p.steadyAt = nextTick(now, interval, p.phase)
		p.moved()
	}
}

// followUp brings the next probe forward after a failure. Only the start of a run of failures
// refills the allowance, and not more often than every other interval.
func (s *State) followUp(p *pacing, began bool, interval time.Duration, now time.Time) {
	delays, scale := followUpDelays, min(interval, followUpScale).Seconds()/followUpScale.Seconds()
	if s.SingleRound {
		delays = []time.Duration{propagation}
	}
	if began && (p.followUpsFrom.IsZero() || now.Sub(p.followUpsFrom) >= 2*interval) {
		p.followUpsLeft, p.followUpsFrom = len(delays), now
	}
	if p.followUpsLeft > 0 && p.extraAt.IsZero() {
		p.hurry(now.Add(scaled(delays[len(delays)-p.followUpsLeft], scale)), model.TriggerFollowUp)
		p.followUpsLeft--
	}
}

func scaled(d time.Duration, factor float64) time.Duration { return time.Duration(float64(d) * factor) }

// debouncer spaces out the probes that changes bring. The gap doubles while changes keep coming,
// so that a controller that rewrites its webhooks for ever causes no storm.
type debouncer struct {
	changedAt, probeAt time.Time
	gap                time.Duration
}

// change returns when to probe.
func (d *debouncer) change(now time.Time, longest time.Duration) time.Time {
	first := d.changedAt.IsZero()
	if now.Sub(d.changedAt) > changeQuiet {
		d.gap, d.probeAt = 0, time.Time{}
	}
	d.changedAt = now
	switch {
	case first:
		d.probeAt = now
	case !d.probeAt.After(now):
		d.probeAt = model.Latest(now.Add(propagation), d.probeAt.Add(d.gap))
		d.gap = min(max(2*d.gap, 2*time.Second), longest)
	}
	return d.probeAt
}

// nudge brings a probe soon, after a change to the webhook or its Service.
func (s *State) nudge(t *target, now time.Time) {
	at := model.Latest(t.changes.change(now, s.baseInterval(t)), t.entry.Webhook.Since.Add(propagation))
	// A single round must end, however often things change.
	if t.job != nil && (!s.SingleRound || !t.job.sent) {
		t.job.hurry(at, model.TriggerChange)
	}
	if !s.SingleRound || t.direct.sentKey == "" {
		t.direct.hurry(at, model.TriggerChange)
	}
}
