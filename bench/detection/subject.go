package detection

import (
	"slices"
	"sync"
	"time"

	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/model"
	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/testcluster/incident"
)

// subject is one staged incident, with what one watcher made of it.
type subject struct {
	*incident.Incident

	// mu guards the rest while the watching lasts.
	mu    sync.Mutex
	began time.Time
	// early counts failures before the fault began, which the machine caused and the incident did not.
	early int
	// seen is the first failure on any route, and seenByAPIServer the first of a dry-run.
	seen, seenByAPIServer time.Time
	// apiServer and direct count probes, and writes the background writes, since the fault began.
	apiServer, direct, writes tally
	// placed is when the diagnosis was first right, and otherCauses what else it ever said.
	placed      time.Time
	otherCauses []model.Cause
	alerts      []alert
}

type tally struct{ failed, total int }

func one(failed bool) tally {
	if failed {
		return tally{1, 1}
	}
	return tally{0, 1}
}

func (t *tally) add(more tally) { t.failed, t.total = t.failed+more.failed, t.total+more.total }

func (s *subject) isFault() bool { return s.Cause != "" }

func (s *subject) begin() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.began = time.Now()
}

// observe takes the probes that have ended since the last call.
func (s *subject) observe(apiServer, direct tally, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.began.IsZero() {
		s.early += apiServer.failed + direct.failed
		return
	}
	s.apiServer.add(apiServer)
	s.direct.add(direct)
	if apiServer.failed > 0 {
		s.seenByAPIServer = model.Earliest(s.seenByAPIServer, now)
	}
	if apiServer.failed+direct.failed > 0 {
		s.seen = model.Earliest(s.seen, now)
	}
}

// diagnosed takes a diagnosis. Where one pod is at fault, it is right only if it names that pod alone.
func (s *subject) diagnosed(d model.Diagnosis, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.began.IsZero():
	case d.Cause == s.Cause && (s.Culprit == nil || slices.Equal(d.Replicas, []string{s.Culprit.Name})):
		s.placed = model.Earliest(s.placed, now)
	case !slices.Contains(s.otherCauses, d.Cause):
		s.otherCauses = append(s.otherCauses, d.Cause)
	}
}

func (s *subject) wrote(failed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.began.IsZero() {
		s.writes.add(one(failed))
	}
}

// fired returns when an alert first fired, or zero.
func (s *subject) fired(name string) time.Time {
	if i := slices.IndexFunc(s.alerts, func(a alert) bool { return a.name == name }); i >= 0 {
		return s.alerts[i].at
	}
	return time.Time{}
}
