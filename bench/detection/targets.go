package detection

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/admissionwebhookexporter/admission-webhook-exporter/bench/markdown"
	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/testcluster/incident"
	"github.com/admissionwebhookexporter/admission-webhook-exporter/probe"
)

// targets judges the exporter at its default flags.
func targets(subjects []*subject) []markdown.Target {
	of := func(scenario incident.Scenario) []*subject {
		return where(subjects, func(s *subject) bool { return s.Name == scenario.Name })
	}
	faults := where(subjects, (*subject).isFault)
	controls := where(subjects, func(s *subject) bool { return !s.isFault() })
	limit := probe.DefaultOptions().Interval + time.Duration(incident.RealTime().TimeoutSeconds)*time.Second
	flapping := func(s *subject) time.Time { return s.fired("Flapping") }

	return []markdown.Target{
		holdsForAll("Every fault is seen", faults, func(s *subject) bool { return !s.seen.IsZero() }),
		holdsForAll("Every fault's place is named", faults, func(s *subject) bool { return !s.placed.IsZero() }),
		inTime("An outage is counted through the API server within one interval plus its timeout", of(incident.Outage), limit,
			func(s *subject) time.Time { return s.seenByAPIServer }),
		inTime("A pages as `Flapping`", of(incident.FlakyTunnel), pageWithin, flapping),
		inTime("E pages as `Flapping`", of(incident.StallingReplica), pageWithin, flapping),
		holdsForAll("No page from a healthy webhook, G, H or J", controls, func(s *subject) bool {
			return !slices.ContainsFunc(s.alerts, func(a alert) bool { return a.pages })
		}),
	}
}

func where(subjects []*subject, keep func(*subject) bool) []*subject {
	return slices.DeleteFunc(slices.Clone(subjects), func(s *subject) bool { return !keep(s) })
}

func holdsForAll(goal string, subjects []*subject, holds func(*subject) bool) markdown.Target {
	good := len(where(subjects, holds))
	measured := fmt.Sprintf("true of %d of %d", good, len(subjects))
	for _, s := range subjects {
		if !holds(s) {
			measured += "; not " + s.label()
		}
	}
	return markdown.Target{Goal: goal, Measured: measured, Met: good > 0 && good == len(subjects)}
}

func inTime(goal string, subjects []*subject, limit time.Duration, moment func(*subject) time.Time) markdown.Target {
	met := len(subjects) > 0
	var times []string
	for _, s := range subjects {
		at := moment(s)
		times = append(times, s.when(at))
		met = met && at.After(s.began) && at.Sub(s.began) <= limit
	}
	return markdown.Target{Goal: fmt.Sprintf("%s (by %s)", goal, clock(limit)), Measured: strings.Join(times, ", "), Met: met}
}
