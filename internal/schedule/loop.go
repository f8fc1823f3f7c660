package schedule

import (
	"context"
	"sync"
	"time"

	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/direct"
	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/inventory"
	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/model"
	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/planner"
)

// publishSpacing is the least time between two snapshots.
const publishSpacing = 100 * time.Millisecond

// Loop connects a State to the world.
type Loop struct {
	Clusters <-chan *inventory.Cluster
	Plans    <-chan planner.Update
	// Heartbeats brings nil while the API server is usable, and else why it is not.
	Heartbeats <-chan error

	SendDryRun func(context.Context, model.DryRun) model.Response
	SendRound  func(context.Context, direct.Review, []model.Endpoint) []model.Reply
	Publish    func(*model.Snapshot)
}

// Run probes until ctx ends or a single round is finished. Probes that are cut short count for nothing.
func (l Loop) Run(ctx context.Context, s *State) {
	ctx, cancel := context.WithCancel(ctx)
	var senders sync.WaitGroup
	defer senders.Wait()
	defer cancel()
	flights, rounds := make(chan *Flight), make(chan *Round)
	timer := time.NewTimer(0)
	defer timer.Stop()

	var published time.Time
	for {
		select {
		case <-ctx.Done():
		case cluster := <-l.Clusters:
			s.SetCluster(cluster, time.Now())
		case update := <-l.Plans:
			// A plan's own cluster was sent before it, and may still be waiting.
			select {
			case cluster := <-l.Clusters:
				s.SetCluster(cluster, time.Now())
			default:
			}
			s.SetPlan(update, time.Now())
		case err := <-l.Heartbeats:
			s.SetAPIServer(err, time.Now())
		case f := <-flights:
			s.Landed(f, time.Now())
		case round := <-rounds:
			s.Returned(round, time.Now())
		case <-timer.C:
		}
		if ctx.Err() != nil {
			return
		}

		now := time.Now()
		orders := s.Step(now)
		for _, f := range orders.Flights {
			senders.Go(func() {
				f.Complete(l.SendDryRun(ctx, f.DryRun))
				deliver(ctx, flights, f)
			})
		}
		for _, round := range orders.Rounds {
			senders.Go(func() {
				round.Replies = l.SendRound(ctx, round.Review, round.Endpoints)
				deliver(ctx, rounds, round)
			})
		}
		if s.SingleRound && s.Finished(orders) {
			s.touchAll()
			l.Publish(s.Snapshot(now))
			return
		}
		if !now.Before(s.nextSnapshot(published)) {
			l.Publish(s.Snapshot(now))
			published = now
		}
		orders.wakeAt(s.nextSnapshot(published))
		if s.reassigned {
			orders.wakeAt(now)
		}
		timer.Reset(time.Until(orders.Wake))
	}
}

func (s *State) nextSnapshot(last time.Time) time.Time {
	if s.changed {
		return last.Add(publishSpacing)
	}
	return last.Add(s.refreshEvery())
}

func deliver[T any](ctx context.Context, to chan<- T, value T) {
	select {
	case to <- value:
	case <-ctx.Done():
	}
}
