// Package direct posts an AdmissionReview to one replica of a webhook, and checks the answer as the
// API server would.
package direct

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/errclass"
	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/model"
)

const (
	maxResponse = 1 << 20
	// maxAtOnce bounds the connections of one round, for a webhook that runs on every node.
	maxAtOnce = 16
	// longFreeze is a delay of the exporter's own after which a replica may have hung up on it.
	longFreeze = time.Second
)

// Prober sends direct probes. It holds no credentials.
type Prober struct {
	// Proxy is an HTTP CONNECT proxy, or nil.
	Proxy *url.URL
	// InCluster keeps probes off loopback, which there means the API server's host and not the exporter's.
	InCluster bool
}

// Round probes every endpoint, each on a fresh connection.
func (p Prober) Round(ctx context.Context, review Review, endpoints []model.Endpoint) []model.Reply {
	replies := make([]model.Reply, len(endpoints))
	slots := make(chan struct{}, maxAtOnce)
	prepare := sync.OnceValues(func() (*exchange, error) { return newExchange(review) })
	var running sync.WaitGroup
	for i, endpoint := range endpoints {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			reply, lost := p.probe(ctx, review.Webhook, prepare, endpoint)
			if !reply.Answered() && lost >= longFreeze {
				reply, _ = p.probe(ctx, review.Webhook, prepare, endpoint)
			}
			replies[i] = reply
		})
	}
	running.Wait()
	return replies
}

// probe also returns how long the exporter itself stood still meanwhile.
func (p Prober) probe(ctx context.Context, w *model.Webhook, prepare func() (*exchange, error), endpoint model.Endpoint) (reply model.Reply, lost time.Duration) {
	reply.Endpoint = endpoint
	failed := func(class model.Class, err error) (model.Reply, time.Duration) {
		reply.Class, reply.Message = class, model.Clean(err.Error())
		return reply, lost
	}
	if endpoint.Address == "" {
		return failed(model.ClassBadConfig, fmt.Errorf("service %s has no port %d", w.Service, w.Port))
	}
	exchange, err := prepare()
	if err != nil {
		return failed(model.ClassBadConfig, err)
	}
	conn, err := p.newConnection(w, endpoint.Address)
	if err != nil {
		return failed(model.ClassBadConfig, err)
	}
	defer conn.transport.CloseIdleConnections()

	ctx, watch := startStopwatch(ctx, w.Timeout, time.Now)
	code, body, err := conn.post(ctx, exchange.body)
	timedOut := ctx.Err() != nil
	reply.Duration, lost = watch.stop()
	reply.ServingExpiry, reply.CABundleExpiry = conn.expiries(err)

	switch {
	case errors.Is(err, errSkipped):
		reply.Reach = model.Skipped
		return failed(model.ClassUnreachable, err)
	case err != nil:
		class := errclass.Classify(err.Error())
		if timedOut {
			class = model.ClassTimeout
		}
		reply.Reach = conn.reach(class, err)
		return failed(class, err)
	case code >= http.StatusBadRequest:
		class := model.ClassHTTP5xx
		if code < http.StatusInternalServerError {
			class = model.ClassHTTP4xx
		}
		if code == http.StatusUnauthorized || code == http.StatusForbidden {
			// The API server may hold credentials for this webhook.
			reply.Reach = model.ShutOut
		}
		return failed(class, fmt.Errorf("HTTP %d: %s", code, body[:min(len(body), model.MaxText)]))
	case code < http.StatusOK || code > http.StatusPartialContent:
		return failed(model.ClassBadResponse, fmt.Errorf("HTTP %d in place of a review; redirects are not followed", code))
	case len(body) > maxResponse:
		return failed(model.ClassBadResponse, fmt.Errorf("the response is over %d bytes", maxResponse))
	}
	if class, err := exchange.verify(body); err != nil {
		return failed(class, err)
	}
	return reply, lost
}

func (c *connection) post(ctx context.Context, review []byte) (code int, body []byte, err error) {
	req, err := http.NewRequestWithContext(c.traced(ctx), http.MethodPost, c.target.String(), bytes.NewReader(review))
	if err != nil {
		return 0, nil, err
	}
	req.Host = c.host
	req.Header.Set("Content-Type", runtime.ContentTypeJSON)
	req.Header.Set("Accept", runtime.ContentTypeJSON+", */*")
	req.Header.Set("User-Agent", model.AppName)
	resp, err := c.transport.RoundTrip(req)
	if err != nil {
		return 0, nil, &url.Error{Op: "Post", URL: c.target.String(), Err: err}
	}
	defer resp.Body.Close()
	if body, err = io.ReadAll(io.LimitReader(resp.Body, maxResponse+1)); err != nil {
		return 0, nil, fmt.Errorf("reading the response: %w", err)
	}
	return resp.StatusCode, body, nil
}
