package schedule

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/model"
)

const api, directly = model.ViaAPIServer, model.ViaDirect

func when(condition func(call) bool, b behaviour) behaviour {
	return func(c call) (time.Duration, model.Class) {
		if condition(c) {
			return b(c)
		}
		return healthy(c)
	}
}

func onlyFromAPIServer(b behaviour) behaviour {
	return when(func(c call) bool { return c.replica == "" }, b)
}

func refusesConnections(call) (time.Duration, model.Class) {
	return quick, model.ClassConnectionRefused
}

// running starts one webhook and lets it be healthy for a while.
func (s *sim) running() *model.Webhook {
	w := s.add("w", "w", "ws")
	s.start()
	time.Sleep(2 * time.Minute)
	return w
}

func TestOneOutageIsOneEpisodeAndItsDiagnosisClears(t *testing.T) {
	simulate(t, func(s *sim) {
		s.options.Direct, s.options.Burst = true, 8
		w := s.running()
		s.behave(w, hangs)
		time.Sleep(s.options.Interval + w.Timeout + time.Second)
		if s.status(w).APIServer.Failures == 0 {
			t.Error("not counted within an interval and the timeout")
		}
		time.Sleep(30 * time.Minute)
		s.expect(w, api, "down episodes=1+0 backend")
		s.expect(w, directly, "down episodes=1+0 backend")
		s.behave(w, healthy)
		time.Sleep(2 * time.Minute)
		s.expect(w, api, "up episodes=1+0 backend")
		time.Sleep(4 * time.Minute)
		s.expect(w, api, "up episodes=1+0")
	})
}

func TestFlappingIsAnEpisodeAMinuteAtMostWithASteadyCause(t *testing.T) {
	simulate(t, func(s *sim) {
		s.options.Direct, s.options.Interval = true, time.Second
		w := s.running()
		n := 0
		s.behave(w, when(func(c call) bool {
			if c.replica == "" {
				n++
			}
			return c.replica == "" && n%3 == 0
		}, crashes))
		time.Sleep(10 * time.Second)
		for range 59 {
			time.Sleep(10 * time.Second)
			if d := s.status(w).Diagnosis; d == nil || d.Cause != model.CausePath {
				t.Fatalf("diagnosis is %+v", d)
			}
		}
		if episodes := s.status(w).APIServer.Episodes; episodes != 10 {
			t.Errorf("%d episodes in ten minutes", episodes)
		}
	})
}

func TestOneHiccupIsNotBlamedOnThePath(t *testing.T) {
	simulate(t, func(s *sim) {
		s.options.Direct = true
		w := s.running()
		failed := false
		s.behave(w, when(func(c call) bool {
			first := !failed && c.replica == ""
			failed = failed || first
			return first
		}, crashes))
		time.Sleep(2 * time.Minute)
		s.expect(w, api, "up episodes=1+0 unknown")

		// Nor is an outage that follows it, in the moments before direct probes see that too.
		s.behave(w, crashes)
		for range 600 {
			time.Sleep(100 * time.Millisecond)
			if d := s.status(w).Diagnosis; d.Cause == model.CausePath {
				t.Fatalf("diagnosis is %+v", d)
			}
		}
	})
}

func TestOnlyALeavingEndpointMakesARollout(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*model.Backend)
		before time.Duration
		want   string
	}{
		"removed":          {func(b *model.Backend) { b.Replicas = b.Replicas[:1] }, 0, "down episodes=0+1 unknown"},
		"terminating":      {func(b *model.Backend) { b.Replicas[1].Ready, b.Replicas[1].Terminating = false, true }, 0, "down episodes=0+1 unknown"},
		"unready":          {func(b *model.Backend) { b.Replicas[1].Ready = false }, 0, "down episodes=1+0 unknown"},
		"removed long ago": {func(b *model.Backend) { b.Replicas = b.Replicas[:1] }, 61 * time.Second, "down episodes=1+0 unknown"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(s *sim) {
				w := s.running()
				b := backend("a", "b")
				c.change(b)
				s.setBackend(w, b)
				time.Sleep(c.before)
				s.behave(w, crashes)
				time.Sleep(time.Minute)
				s.expect(w, api, c.want)
			})
		})
	}
}

func TestAFailingReplicaIsNamedAndTakesItsDiagnosisWithIt(t *testing.T) {
	simulate(t, func(s *sim) {
		s.options.Direct = true
		w := s.running()
		s.behave(w, when(func(c call) bool { return c.replica == "b" }, hangs))
		time.Sleep(5 * time.Minute)
		s.expect(w, directly, "up episodes=1+0 replica")
		if named := s.status(w).Diagnosis.Replicas; len(named) != 1 || named[0] != "b" {
			t.Errorf("named %v", named)
		}
		s.setBackend(w, backend("a", "c"))
		time.Sleep(20 * time.Second)
		s.expect(w, directly, "up episodes=1+0")
		if replicas := s.status(w).Replicas; len(replicas) != 2 || replicas[1].Name != "c" {
			t.Errorf("replicas are %+v", replicas)
		}
	})
}

func TestBeingShutOutIsNoFailure(t *testing.T) {
	shutOut := when(func(c call) bool { return c.replica != "" }, refusesConnections)
	t.Run("since a new policy, even once the API server fails too", func(t *testing.T) {
		simulate(t, func(s *sim) {
			s.options.Direct = true
			w := s.running()
			s.behave(w, shutOut)
			time.Sleep(3 * time.Minute)
			s.expect(w, directly, "blocked episodes=0+0")
			s.behave(w, func(c call) (time.Duration, model.Class) {
				if c.replica == "" {
					return crashes(c)
				}
				return shutOut(c)
			})
			time.Sleep(3 * time.Minute)
			s.expect(w, directly, "blocked episodes=0+0 unknown")
		})
	})
	t.Run("while the API server is slow to answer", func(t *testing.T) {
		simulate(t, func(s *sim) {
			s.options.Direct, s.options.Interval = true, time.Second
			w := s.running()
			s.behave(w, func(c call) (time.Duration, model.Class) {
				if c.replica == "" {
					return 8 * time.Second, ""
				}
				return shutOut(c)
			})
			time.Sleep(time.Minute)
			s.expect(w, directly, "blocked episodes=0+0")
		})
	})
	t.Run("but a fail-open webhook that was reached is down", func(t *testing.T) {
		simulate(t, func(s *sim) {
			s.options.Direct = true
			w := s.add("w", "w", "ws")
			w.FailurePolicy = model.Ignore
			s.start()
			time.Sleep(time.Minute)
			s.behave(w, refusesConnections)
			time.Sleep(time.Minute)
			s.expect(w, directly, "down episodes=1+0 backend")
			s.expect(w, api, "fail_open episodes=0+0 backend")
		})
	})
}

func TestAnObjectThatAWebhookCrashesOnIsSetAside(t *testing.T) {
	simulate(t, func(s *sim) {
		s.options.Direct = true
		w := s.add("w", "w", "ws")
		s.behave(w, when(func(c call) bool { return c.variant == "typical" }, crashes))
		s.start()
		time.Sleep(10 * time.Second)
		early := s.status(w)
		time.Sleep(time.Hour)
		late := s.status(w)
		if late.APIServer.Failures != early.APIServer.Failures || late.Direct.Failures != early.Direct.Failures || late.APIServer.Episodes > 1 {
			t.Errorf("it went on counting: %+v, then %+v", early, late)
		}
		for _, status := range []*model.WebhookStatus{early, late} {
			if status.Health != model.HealthOK || len(status.SetAside) == 0 || !strings.Contains(string(status.APIServer.Request.Object), "minimal") {
				t.Errorf("health %s, set aside %v, request %s", status.Health, status.SetAside, status.APIServer.Request.Object)
			}
		}

		s.behave(w, crashes)
		time.Sleep(time.Minute)
		if status := s.status(w); status.Health != model.HealthDown {
			t.Errorf("a real outage shows as %s", status.Health)
		}
	})
}

func TestAnOutageAtStartSetsNothingAside(t *testing.T) {
	simulate(t, func(s *sim) {
		s.options.Direct = true
		w := s.add("w", "w", "ws")
		s.behave(w, crashes)
		s.start()
		time.Sleep(12 * time.Minute)
		s.expect(w, api, "down episodes=1+0 backend")
		s.behave(w, healthy)
		time.Sleep(time.Minute)
		s.expect(w, api, "up episodes=1+0 backend")
		if aside := s.status(w).SetAside; len(aside) > 0 {
			t.Errorf("set aside: %v", aside)
		}
	})
}

func TestAMaskedWebhookMovesToAnotherRequestIfThereIsOne(t *testing.T) {
	simulate(t, func(s *sim) {
		culprit, stuck, broad := s.add("a-culprit", "a", "as"), s.add("b-stuck", "b", "as"), s.add("c-broad", "c", "*")
		s.add("d-spare", "d", "ds")
		s.cluster.Webhooks = model.Chain{culprit, stuck, broad}
		culprit.Kind = model.Mutating
		s.start()
		time.Sleep(time.Minute)
		s.behave(culprit, hangs)
		time.Sleep(3 * time.Minute)
		for range 40 {
			s.expect(stuck, api, "masked episodes=0+0")
			s.expect(broad, api, "up episodes=0+0")
			time.Sleep(30 * time.Second)
		}
		s.behave(culprit, healthy)
		time.Sleep(time.Minute)
		s.expect(stuck, api, "up episodes=0+0")
	})
}

func TestARealObjectOfTheProbesNameIsLeftAlone(t *testing.T) {
	simulate(t, func(s *sim) {
		w := s.add("w", "w", "ws")
		s.refuse(func(model.DryRun) *model.Response {
			return &model.Response{Code: 409, Status: metav1.Status{Message: "the object has been modified"}}
		})
		s.start()
		time.Sleep(barredFor - time.Minute)
		s.expect(w, api, "name_taken episodes=0+0")
		if n := len(s.sentSince(time.Time{})); n != 1 {
			t.Errorf("%d requests, want only the one that found it", n)
		}
		s.refuse(nil)
		time.Sleep(2 * time.Minute)
		s.expect(w, api, "up episodes=0+0")
	})
}

func TestCountsOutliveADeletionForTheRetentionOnly(t *testing.T) {
	for away, resumes := range map[time.Duration]bool{model.Retention - time.Minute: true, model.Retention + time.Minute: false} {
		simulate(t, func(s *sim) {
			w := s.running()
			before := s.status(w).APIServer.Probes
			s.cluster.Webhooks = nil
			s.replan()
			time.Sleep(away)
			if s.status(w) != nil {
				t.Error("a deleted webhook is still shown")
			}
			s.cluster.Webhooks = model.Chain{w}
			s.replan()
			time.Sleep(2 * time.Second)
			if after := s.status(w).APIServer.Probes; after > before != resumes {
				t.Errorf("after %v away: %d probes, and %d before", away, after, before)
			}
		})
	}
}

func TestASuccessProvesNothingOfAWebhookThatWasDeletedMeanwhile(t *testing.T) {
	simulate(t, func(s *sim) {
		s.options.Current = func(*model.Webhook) bool { return false }
		s.expect(s.running(), api, "pending episodes=0+0")
	})
}

func TestAnAnswerFromAnOlderPlanDoesNotCoverAWebhookThatLostItsRequest(t *testing.T) {
	simulate(t, func(s *sim) {
		w := s.add("w", "w", "ws")
		s.behave(w, func(call) (time.Duration, model.Class) { return 2 * time.Second, "" })
		s.start()
		time.Sleep(time.Second)
		s.cluster.Namespaces = nil
		s.replan()
		time.Sleep(5 * time.Second)
		s.expect(w, api, "no_namespace episodes=0+0")
	})
}

func TestOnlyTheFirstOverlongTimeoutIsPutDownToAFrozenAPIServer(t *testing.T) {
	for frozen, want := range map[int]string{1: "up episodes=0+0", 1000: "down episodes=1+0 unknown"} {
		simulate(t, func(s *sim) {
			w := s.running()
			s.behave(w, func(c call) (time.Duration, model.Class) {
				if frozen--; frozen < 0 {
					return healthy(c)
				}
				return w.Timeout + 5*time.Second, model.ClassTimeout
			})
			time.Sleep(61 * time.Second)
			s.expect(w, api, want)
		})
	}
}
