package detection

import (
	"testing"
	"time"

	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/model"
	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/testcluster"
	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/testcluster/incident"
)

func TestFailuresBeforeTheFaultAreNoSighting(t *testing.T) {
	s := &subject{Incident: &incident.Incident{Scenario: incident.Outage}}
	s.observe(one(true), tally{}, time.Now())
	s.begin()
	s.observe(one(false), one(true), s.began.Add(5*time.Second))
	s.observe(one(true), one(true), s.began.Add(41*time.Second))
	if got, want := s.sighting(), "0:05 (3 of 4)"; got != want || s.early != 1 {
		t.Errorf("got %q and %d early failures, want %q and 1", got, s.early, want)
	}
	byAPIServer := func(s *subject) time.Time { return s.seenByAPIServer }
	for limit, want := range map[time.Duration]bool{40 * time.Second: false, 41 * time.Second: true} {
		if got := inTime("counted", []*subject{s}, limit, byAPIServer); got.Met != want {
			t.Errorf("got %+v, want met = %v", got, want)
		}
	}
	if got := inTime("paged", []*subject{s}, time.Hour, func(s *subject) time.Time { return s.fired("Flapping") }); got.Met {
		t.Errorf("an alert that never fired is in time: %+v", got)
	}
}

func TestPlaceNeedsTheRightPod(t *testing.T) {
	s := &subject{Incident: &incident.Incident{Scenario: incident.StallingReplica, Culprit: &testcluster.Pod{Name: "bad"}}}
	s.begin()
	s.diagnosed(model.Diagnosis{Cause: model.CauseReplica, Replicas: []string{"bad", "good"}}, s.began.Add(time.Second))
	s.diagnosed(model.Diagnosis{Cause: model.CauseReplica, Replicas: []string{"bad"}}, s.began.Add(time.Minute))
	if got, want := s.place(), "`replica` 1:00, naming the pod; at times `replica` with the wrong pods"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
