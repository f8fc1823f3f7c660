package schedule

import (
	"errors"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/model"
)

func TestSteadyProbesAreSpreadOverTheInterval(t *testing.T) {
	simulate(t, func(s *sim) {
		webhooks := s.addMany("w", 60, 10)
		s.start()
		time.Sleep(time.Minute)
		from := time.Now()
		time.Sleep(5 * time.Minute)
		for _, w := range webhooks {
			if calls := s.callsTo(w, from); len(calls) != 10 {
				t.Errorf("%s got %d calls in ten intervals", w.Name, len(calls))
			}
		}
		if most := mostWithin(s.sentSince(from), 3*time.Second); most > 8 {
			t.Errorf("%d probes in a tenth of the interval, where 6 is even", most)
		}
	})
}

func TestIntervalsStretchToFitTheRateFailClosedLast(t *testing.T) {
	simulate(t, func(s *sim) {
		s.options.QPS, s.options.Burst = 4, 8
		closed, open := s.addMany("closed", 60, 10), s.addMany("open", 120, 10)
		for _, w := range open {
			w.FailurePolicy = model.Ignore
		}
		s.start()
		time.Sleep(2 * time.Minute)
		from := time.Now()
		time.Sleep(10 * time.Minute)

		if most := mostWithin(s.sentSince(time.Time{}), 5*time.Second); most > 20 {
			t.Errorf("%d requests within 5s, over the cap of 20", most)
		}
		effective := s.snapshot.Load().Exporter.EffectiveIntervalSeconds
		if effective[model.Fail] != 30 || effective[model.Ignore] <= 60 {
			t.Errorf("effective intervals are %v", effective)
		}
		for _, w := range slices.Concat(closed, open) {
			if gap := longestGap(from, s.callsTo(w, from)); gap.Seconds() > 1.5*effective[w.FailurePolicy] {
				t.Errorf("%s waited %v, with an effective interval of %vs", w.Name, gap, effective[w.FailurePolicy])
			}
		}
	})
}

func TestHangingServicesDoNotHoldUpTheOthers(t *testing.T) {
	for name, wildcard := range map[string]bool{"apart": false, "sharing a policy engine": true} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(s *sim) {
				s.options.Burst, s.options.Direct = 8, true
				hanging, others := s.addMany("hanging", 100, 3), s.addMany("other", 100, 20)
				for _, w := range hanging {
					w.Timeout = 30 * time.Second
				}
				if wildcard {
					s.add("engine", "engine", "*")
				}
				s.start()
				time.Sleep(3 * time.Minute)
				from := time.Now()
				for _, w := range hanging[:3] {
					s.behave(w, hangs)
				}

				// Down needs probe_success to stay 0, so each Service must show one that does from early on.
				time.Sleep(time.Minute + time.Second)
				down := slices.Clone(hanging)
				for range 20 {
					down = slices.DeleteFunc(down, func(w *model.Webhook) bool {
						success := s.status(w).APIServer.Success
						return success == nil || *success
					})
					time.Sleep(30 * time.Second)
				}
				for _, w := range hanging[:3] {
					if !slices.ContainsFunc(down, func(other *model.Webhook) bool { return other.Service == w.Service }) {
						t.Errorf("no webhook of %s was down from the first minute on", w.Service)
					}
				}
				for _, w := range others {
					if gap := longestGap(from, s.callsTo(w, from)); gap > 2*s.options.Interval {
						t.Errorf("%s went %v without a probe", w.Name, gap)
					}
					s.expect(w, model.ViaAPIServer, "up episodes=0+0")
				}
				if peak, _ := s.peakLoad(""); peak > s.options.MaxInFlight {
					t.Errorf("%d requests in flight", peak)
				}
			})
		})
	}
}

func TestSlowRequestsHoldAtMostHalfTheSeatsAndTwoPerService(t *testing.T) {
	simulate(t, func(s *sim) {
		webhooks := s.addMany("w", 120, 12)
		for _, w := range webhooks {
			s.behave(w, hangs)
		}
		s.start()
		time.Sleep(2 * time.Minute)
		for range 100 {
			time.Sleep(time.Second)
			if n := s.snapshot.Load().Exporter.InFlight; n > 8 {
				t.Fatalf("%d slow requests in flight", n)
			}
		}
		for _, w := range webhooks[:12] {
			if _, peak := s.peakLoad(w.Server()); peak > 2 {
				t.Errorf("%s had %d calls at once", w.Service, peak)
			}
		}
	})
}

func TestHangingWebhooksLeaveAPlaceToTheOthersOfTheirService(t *testing.T) {
	simulate(t, func(s *sim) {
		s.options.Interval = 2 * time.Second
		webhooks := s.addMany("w", 6, 1)
		s.behave(webhooks[0], when(func(c call) bool { return c.webhook != webhooks[0] }, hangs))
		s.start()
		time.Sleep(time.Minute)
		from := time.Now()
		time.Sleep(2 * time.Minute)
		if gap := longestGap(from, s.callsTo(webhooks[0], from)); gap > 2*s.options.Interval {
			t.Errorf("the healthy one went %v without a probe", gap)
		}
		for _, w := range webhooks[1:] {
			s.expect(w, model.ViaAPIServer, "down episodes=1+0 unknown")
		}
	})
}

// bursts lists the moments at which a webhook got eight calls at once.
func (s *sim) bursts(w *model.Webhook) []time.Time {
	calls := s.callsTo(w, time.Time{})
	var moments []time.Time
	for i := 7; i < len(calls); i++ {
		if calls[i].Equal(calls[i-7]) {
			moments = append(moments, calls[i])
		}
	}
	return slices.CompactFunc(moments, time.Time.Equal)
}

func TestBurstsOfTwoExportersCoincideAndGoToTheNarrowestFailClosedWebhook(t *testing.T) {
	var seen [][]time.Time
	for _, delay := range []time.Duration{0, 47 * time.Second} {
		simulate(t, func(s *sim) {
			s.options.Burst = 8
			s.add("a-broad", "shared", "*")
			open, narrow, foreign := s.add("b-open", "shared", "bs"), s.add("c-narrow", "shared", "cs"), s.add("d-open", "foreign", "ds")
			open.FailurePolicy, foreign.FailurePolicy = model.Ignore, model.Ignore
			time.Sleep(delay)
			s.start()
			time.Sleep(10*time.Minute - delay)
			if n := len(s.bursts(open)) + len(s.bursts(foreign)); n > 0 {
				t.Errorf("fail-open webhooks got %d bursts", n)
			}
			bursts := s.bursts(narrow)
			seen = append(seen, bursts[len(bursts)-4:])
		})
	}
	if !slices.EqualFunc(seen[0], seen[1], time.Time.Equal) || seen[0][3].Sub(seen[0][0]) != 6*time.Minute {
		t.Errorf("bursts at %v and %v, want the same moments two minutes apart", seen[0], seen[1])
	}
}

func TestNoBurstsWhileAnswersTakeOverAQuarterOfTheTimeout(t *testing.T) {
	simulate(t, func(s *sim) {
		s.options.Burst = 8
		w := s.add("w", "w", "ws")
		s.behave(w, func(call) (time.Duration, model.Class) { return 2600 * time.Millisecond, "" })
		s.start()
		time.Sleep(10 * time.Minute)
		if n := len(s.bursts(w)); n > 0 {
			t.Errorf("%d bursts while it was slow", n)
		}
		s.behave(w, healthy)
		time.Sleep(5 * time.Minute)
		if len(s.bursts(w)) == 0 {
			t.Error("no burst after it became quick")
		}
	})
}

func TestFollowUpsAreQuickAndBounded(t *testing.T) {
	simulate(t, func(s *sim) {
		w := s.add("w", "w", "ws")
		s.start()
		time.Sleep(time.Minute)
		from := time.Now()
		s.behave(w, crashes)
		time.Sleep(10 * time.Minute)
		calls := s.callsTo(w, from)
		if wait := calls[1].Sub(calls[0]); wait > 3*time.Second {
			t.Errorf("the first follow-up came after %v", wait)
		}
		if len(calls) <= 20 || len(calls) > 20+len(followUpDelays) {
			t.Errorf("%d calls in 20 intervals", len(calls))
		}
	})
}

func TestAChangeBringsAProbeSoonButConstantChangeNoStorm(t *testing.T) {
	simulate(t, func(s *sim) {
		s.options.Interval = 5 * time.Minute
		w := s.add("w", "w", "ws")
		s.start()
		time.Sleep(time.Minute)
		from := time.Now()
		s.setBackend(w, backend("a", "b", "c"))
		time.Sleep(2 * time.Second)
		if n := len(s.callsTo(w, from)); n != 1 {
			t.Errorf("%d probes within 2s of a change", n)
		}
		for range 300 {
			rewritten := *w
			s.cluster.Webhooks = model.Chain{&rewritten}
			s.replan()
			time.Sleep(2 * time.Second)
		}
		if n := len(s.callsTo(w, from)); n > 15 {
			t.Errorf("%d probes for 300 changes in two intervals", n)
		}
	})
}

func TestAWebhookThatJoinsARequestAboutToGoIsProbedAgainSoon(t *testing.T) {
	simulate(t, func(s *sim) {
		s.options.Interval = time.Hour
		s.start()
		var joined *model.Webhook
		for _, name := range []string{"first", "second"} {
			time.Sleep(200 * time.Millisecond)
			joined = s.add(name, name, "shared")
			joined.Since = time.Now()
			s.replan()
		}
		time.Sleep(3 * time.Second)
		s.expect(joined, model.ViaAPIServer, "up episodes=0+0")
	})
}

func TestThrottlingBacksOffAndBlamesNobody(t *testing.T) {
	simulate(t, func(s *sim) {
		webhooks := s.addMany("w", 90, 10)
		s.start()
		time.Sleep(time.Minute)
		s.refuse(func(model.DryRun) *model.Response {
			return &model.Response{Code: 429, Status: metav1.Status{Message: "Too many requests, please try again later."}}
		})
		time.Sleep(time.Minute)
		from := time.Now()
		time.Sleep(4 * time.Minute)
		if n := len(s.sentSince(from)); n == 0 || n > 31 {
			t.Errorf("%d requests in four throttled minutes, where 720 is the usual", n)
		}
		s.refuse(nil)
		time.Sleep(30 * time.Second)
		for _, w := range webhooks {
			s.expect(w, model.ViaAPIServer, "up episodes=0+0")
		}
	})
}

func TestProbingPausesWhileTheAPIServerIsAway(t *testing.T) {
	simulate(t, func(s *sim) {
		s.options.Direct = true
		w := s.add("w", "w", "ws")
		s.start()
		time.Sleep(time.Minute)
		s.heartbeats.Put(errors.New("connection refused"))
		from := time.Now().Add(time.Millisecond)
		s.behave(w, func(c call) (time.Duration, model.Class) {
			if c.replica != "" {
				return healthy(c)
			}
			return quick, model.ClassNoEndpoints
		})
		time.Sleep(5 * time.Minute)
		s.expect(w, model.ViaAPIServer, "stale episodes=0+0")
		s.expect(w, model.ViaDirect, "stale episodes=0+0")
		if n := len(s.sentSince(from)); n > 0 {
			t.Errorf("%d requests while it was away", n)
		}

		// A server that has just started knows no endpoints yet.
		s.heartbeats.Put(nil)
		time.Sleep(5 * time.Second)
		if status := s.status(w).APIServer; status.Failures > 0 || status.Inconclusive[model.APIServer] == 0 {
			t.Errorf("after the return: %+v", status)
		}
		time.Sleep(time.Minute)
		s.expect(w, model.ViaAPIServer, "down episodes=1+0 no_endpoints")
	})
}

func TestASingleRoundEndsWithADiagnosis(t *testing.T) {
	simulate(t, func(s *sim) {
		s.options.SingleRound, s.options.Direct, s.options.Burst, s.options.Interval = true, true, 8, 24*time.Hour
		fine, cutOff := s.add("fine", "fine", "fs"), s.add("cut", "cut", "cs")
		s.behave(cutOff, onlyFromAPIServer(crashes))
		from := time.Now()
		s.start()
		<-s.finished
		s.expect(fine, model.ViaAPIServer, "up episodes=0+0")
		s.expect(cutOff, model.ViaAPIServer, "down episodes=1+0 path")
		if n, took := len(s.callsTo(fine, from)), time.Since(from); n != 9 || took > 5*time.Second {
			t.Errorf("%d calls in %v, want one and a burst within seconds", n, took)
		}
	})
}

func TestASingleRoundEndsThoughEndpointsNeverStopChanging(t *testing.T) {
	simulate(t, func(s *sim) {
		s.options.SingleRound, s.options.Direct, s.options.Interval = true, true, 24*time.Hour
		w := s.add("w", "w", "ws")
		w.Rules[0].Operations[0] = "UPDATE"
		s.behave(w, func(call) (time.Duration, model.Class) { return time.Second, "" })
		s.start()
		for range 50 {
			time.Sleep(100 * time.Millisecond)
			s.setBackend(w, backend("a", "b"))
		}
		select {
		case <-s.finished:
			s.expect(w, model.ViaDirect, "up episodes=0+0")
		default:
			t.Error("the round is still going")
		}
	})
}
