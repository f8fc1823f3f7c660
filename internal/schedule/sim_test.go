package schedule

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/config"
	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/direct"
	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/inventory"
	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/mailbox"
	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/match"
	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/model"
	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/object"
	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/plan"
	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/planner"
)

// behaviour is how a simulated webhook treats one call: how long it takes, and the error if it fails.
type behaviour func(call call) (time.Duration, model.Class)

type call struct {
	at      time.Time
	webhook *model.Webhook
	// replica is empty for a call from the API server.
	replica string
	variant string
}

const quick = 5 * time.Millisecond

func healthy(call) (time.Duration, model.Class) { return quick, "" }
func crashes(call) (time.Duration, model.Class) { return quick, model.ClassEOF }
func hangs(c call) (time.Duration, model.Class) { return c.webhook.Timeout, model.ClassTimeout }

// sim runs the real loop and planner on a fake clock. It stands in for time and load only: what
// admission really does is tested on a real API server.
type sim struct {
	t       *testing.T
	options Options
	cluster inventory.Cluster

	clusters   mailbox.Box[*inventory.Cluster]
	plans      mailbox.Box[planner.Update]
	heartbeats mailbox.Box[error]
	snapshot   atomic.Pointer[model.Snapshot]
	matcher    atomic.Pointer[match.Matcher]
	finished   chan struct{}

	mu         sync.Mutex
	behaviours map[model.Server]behaviour
	// refusal answers every request in the API server's place, if it returns a response.
	refusal         func(model.DryRun) *model.Response
	sent            []time.Time
	calls           []call
	inFlight, peak  int
	atServer, peaks map[model.Server]int
}

func simulate(t *testing.T, body func(*sim)) {
	synctest.Test(t, func(t *testing.T) {
		body(&sim{
			t: t, clusters: mailbox.New[*inventory.Cluster](), plans: mailbox.New[planner.Update](), heartbeats: mailbox.New[error](),
			behaviours: map[model.Server]behaviour{}, atServer: map[model.Server]int{}, peaks: map[model.Server]int{},
			cluster: inventory.Cluster{Settled: true, Namespaces: []*inventory.Namespace{{Name: "default"}}, Backends: map[model.ServiceName]*model.Backend{}},
			options: Options{
				Interval: 30 * time.Second, BurstInterval: 2 * time.Minute, QPS: 20, MaxInFlight: 16,
				Current: func(*model.Webhook) bool { return true }, Logger: slog.New(slog.DiscardHandler),
			},
		})
	})
}

func backend(replicas ...string) *model.Backend {
	b := &model.Backend{Exists: true, PortNames: map[int32]string{443: ""}}
	for _, name := range replicas {
		b.Replicas = append(b.Replicas, model.Replica{Name: name, IP: name, Ready: true, Ports: map[string]int32{"": 8443}})
	}
	return b
}

// add makes a fail-closed validating webhook on a resource, which is "*" or gets made too.
func (s *sim) add(name, service, resource string) *model.Webhook {
	w := &model.Webhook{
		ID: model.ID{Kind: model.Validating, Configuration: name, Name: name}, CalledAs: name,
		Service: model.ServiceName{Namespace: "ns", Name: service}, Port: 443, URL: "https://" + service + ".ns.svc:443/",
		Timeout: 10 * time.Second, SideEffects: admissionv1.SideEffectClassNone,
		Matching: model.Matching{FailurePolicy: model.Fail, Rules: []admissionv1.RuleWithOperations{{
			Operations: []admissionv1.OperationType{admissionv1.Create},
			Rule:       admissionv1.Rule{APIGroups: []string{"*"}, APIVersions: []string{"*"}, Resources: []string{resource}},
		}}},
	}
	s.cluster.Webhooks = append(s.cluster.Webhooks, w)
	if s.cluster.Backends[w.Service] == nil {
		s.cluster.Backends[w.Service] = backend("a", "b")
	}
	if resource != "*" && s.resource(resource) == nil {
		gv := schema.GroupVersion{Group: "example.com", Version: "v1"}
		r := &inventory.Resource{
			Resource: model.Resource{GVR: gv.WithResource(resource), Kind: gv.WithKind(resource), Namespaced: true},
			Origin:   inventory.Custom, Served: true, Operations: []admission.Operation{admission.Create, admission.Update},
		}
		for _, variant := range []string{"typical", "minimal"} {
			r.Samples = append(r.Samples, object.Sample{Variant: variant, Content: map[string]any{
				"apiVersion": gv.String(), "kind": resource, "metadata": map[string]any{"name": model.ProbeName}, "variant": variant,
			}})
		}
		s.cluster.Resources = append(s.cluster.Resources, r)
	}
	return w
}

// addMany makes webhooks with a resource each, dealt out over the services.
func (s *sim) addMany(prefix string, n, services int) model.Chain {
	var added model.Chain
	for i := range n {
		name := fmt.Sprintf("%s-%03d", prefix, i)
		added = append(added, s.add(name, fmt.Sprintf("%s-%d", prefix, i%services), name))
	}
	return added
}

func (s *sim) resource(name string) *inventory.Resource {
	i := slices.IndexFunc(s.cluster.Resources, func(r *inventory.Resource) bool { return r.GVR.Resource == name })
	if i < 0 {
		return nil
	}
	return s.cluster.Resources[i]
}

func (s *sim) behave(w *model.Webhook, b behaviour) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.behaviours[w.Server()] = b
}

func (s *sim) refuse(refusal func(model.DryRun) *model.Response) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refusal = refusal
}

func (s *sim) setBackend(w *model.Webhook, b *model.Backend) {
	s.cluster.Backends[w.Service] = b
	s.publishCluster()
}

func (s *sim) publishCluster() *inventory.Cluster {
	view := s.cluster
	view.Webhooks = slices.SortedFunc(slices.Values(view.Webhooks), model.CallOrder)
	view.Backends = map[model.ServiceName]*model.Backend{}
	for name, b := range s.cluster.Backends {
		view.Backends[name] = b
	}
	s.clusters.Put(&view)
	return &view
}

func (s *sim) replan() {
	view := s.publishCluster()
	matcher := match.New(view.Webhooks, nil, nil)
	s.matcher.Store(matcher)
	s.plans.Put(planner.Update{Plan: plan.Build(plan.NewInput(view, &config.Config{}, "default", &user.DefaultInfo{}), matcher), Settled: true})
}

func (s *sim) start() {
	s.replan()
	s.heartbeats.Put(nil)
	s.finished = make(chan struct{})
	loop := Loop{Clusters: s.clusters, Plans: s.plans, Heartbeats: s.heartbeats, SendDryRun: s.sendDryRun, SendRound: s.sendRound, Publish: s.snapshot.Store}
	go func() {
		defer close(s.finished)
		loop.Run(s.t.Context(), New(s.options))
	}()
	s.t.Cleanup(func() { <-s.finished })
}

// invoke calls one webhook.
func (s *sim) invoke(ctx context.Context, c call) (time.Duration, model.Class) {
	server := c.webhook.Server()
	s.mu.Lock()
	c.at = time.Now()
	s.calls = append(s.calls, c)
	b := s.behaviours[server]
	if b == nil {
		b = healthy
	}
	took, class := b(c)
	if c.replica != "b" {
		s.atServer[server]++
		s.peaks[server] = max(s.peaks[server], s.atServer[server])
	}
	s.mu.Unlock()
	select {
	case <-time.After(took):
	case <-ctx.Done():
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.replica != "b" {
		s.atServer[server]--
	}
	return took, class
}

var causes = map[model.Class]string{model.ClassEOF: "EOF", model.ClassTimeout: "context deadline exceeded", model.ClassNoEndpoints: `no endpoints available for service "x"`}

func (s *sim) sendDryRun(ctx context.Context, probe model.DryRun) (response model.Response) {
	start := time.Now()
	s.mu.Lock()
	s.sent = append(s.sent, start)
	s.inFlight++
	s.peak = max(s.peak, s.inFlight)
	refusal := s.refusal
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.inFlight--
		response.Duration = time.Since(start)
	}()
	if refusal != nil {
		if refused := refusal(probe); refused != nil {
			return *refused
		}
	}
	var sent unstructured.Unstructured
	if err := sent.UnmarshalJSON(probe.Body); err != nil {
		return model.Response{Err: err}
	}
	gvk := sent.GroupVersionKind()
	resource := &model.Resource{GVR: gvk.GroupVersion().WithResource(gvk.Kind), Kind: gvk, Namespaced: true}
	chain, _ := s.matcher.Load().Chain(match.Request{Resource: resource, Operation: admission.Create, Namespace: "default", Object: &sent})
	for _, w := range chain {
		if _, class := s.invoke(ctx, call{webhook: w, variant: sent.Object["variant"].(string)}); class != "" && w.FailsClosed() {
			return model.Response{Code: 500, Status: metav1.Status{
				Message: fmt.Sprintf("Internal error occurred: failed calling webhook %q: failed to call webhook: Post %q: %s", w.Name, w.URL, causes[class]),
			}}
		}
	}
	return model.Response{Code: 201, Object: probe.Body}
}

func (s *sim) sendRound(ctx context.Context, review direct.Review, endpoints []model.Endpoint) []model.Reply {
	replies := make([]model.Reply, len(endpoints))
	var running sync.WaitGroup
	for i, endpoint := range endpoints {
		running.Go(func() {
			took, class := s.invoke(ctx, call{webhook: review.Webhook, replica: endpoint.Replica, variant: review.Request.Object.Object["variant"].(string)})
			replies[i] = model.Reply{Endpoint: endpoint, Class: class, Duration: took}
			if class == model.ClassConnectionRefused {
				replies[i].Reach = model.ShutOut
			}
		})
	}
	running.Wait()
	return replies
}

func (s *sim) status(w *model.Webhook) *model.WebhookStatus {
	synctest.Wait()
	for _, status := range s.snapshot.Load().Webhooks {
		if status.ID == w.ID {
			return status
		}
	}
	return nil
}

// summary gives a route's last result, failures and episodes, and the webhook's cause, in one line.
func (s *sim) summary(w *model.Webhook, via model.Via) string {
	status := s.status(w)
	route := status.APIServer
	if via == model.ViaDirect {
		route = status.Direct
	}
	words := []string{"stale"}
	switch {
	case route.Gap != nil:
		words[0] = string(route.Gap.Reason)
	case route.Success != nil && *route.Success:
		words[0] = "up"
	case route.Success != nil:
		words[0] = "down"
	}
	words = append(words, fmt.Sprintf("episodes=%d+%d", route.Episodes, route.RolloutEpisodes))
	if status.Diagnosis != nil {
		words = append(words, string(status.Diagnosis.Cause))
	}
	return strings.Join(words, " ")
}

func (s *sim) expect(w *model.Webhook, via model.Via, want string) {
	s.t.Helper()
	if got := s.summary(w, via); got != want {
		s.t.Errorf("%s via %s at %s: got %q, want %q", w.Name, via, time.Now().UTC().Format(time.TimeOnly), got, want)
	}
}

// callsTo lists the times of the API server's calls to a webhook since a moment.
func (s *sim) callsTo(w *model.Webhook, since time.Time) []time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	var times []time.Time
	for _, c := range s.calls {
		if c.webhook.ID == w.ID && c.replica == "" && !c.at.Before(since) {
			times = append(times, c.at)
		}
	}
	return times
}

func (s *sim) sentSince(since time.Time) []time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.sent), since.After)
}

func (s *sim) peakLoad(server model.Server) (total, atServer int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.peak, s.peaks[server]
}

// mostWithin is the highest count of sorted times in any window of the length.
func mostWithin(times []time.Time, window time.Duration) int {
	most, from := 0, 0
	for i, t := range times {
		for t.Sub(times[from]) >= window {
			from++
		}
		most = max(most, i-from+1)
	}
	return most
}

func longestGap(from time.Time, times []time.Time) time.Duration {
	var longest time.Duration
	for _, t := range append(times, time.Now()) {
		longest, from = max(longest, t.Sub(from)), t
	}
	return longest
}
