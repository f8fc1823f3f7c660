package direct

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/model"
)

const maxHeader = 64 << 10

var errSkipped = errors.New("the exporter never dials such an address")

// connection is one use of one TLS connection to a replica.
type connection struct {
	transport *http.Transport
	// target has the replica's address, and host the name that the API server would ask for.
	target    *url.URL
	host      string
	hasBundle bool

	established   atomic.Pointer[tls.ConnectionState]
	askedIdentity atomic.Bool
}

func (p Prober) newConnection(w *model.Webhook, address string) (*connection, error) {
	target, err := url.Parse(w.URL)
	if err != nil {
		return nil, err
	}
	c := &connection{target: target, host: target.Host, hasBundle: len(w.CABundle) > 0}
	config := &tls.Config{
		ServerName: target.Hostname(), MinVersion: tls.VersionTLS12, NextProtos: []string{"http/1.1"}, SessionTicketsDisabled: true,
		// Nothing secret is sent, so the costlier post-quantum key exchange is not offered.
		CurvePreferences: []tls.CurveID{tls.X25519, tls.CurveP256, tls.CurveP384, tls.CurveP521},
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			c.askedIdentity.Store(true)
			return &tls.Certificate{}, nil
		},
	}
	if c.hasBundle {
		if config.RootCAs, err = rootsOf(w.CABundle); err != nil {
			return nil, err
		}
	}
	target.Host, target.User, target.RawQuery = address, nil, fmt.Sprintf("timeout=%ds", int(w.Timeout.Seconds()))

	// The probe's stopwatch is the only deadline: closing the transport ends a dial or a handshake.
	dialer := &net.Dialer{KeepAlive: -1}
	if p.Proxy == nil {
		// This sees the address that a name resolved to.
		dialer.Control = func(_, address string, _ syscall.RawConn) error { return p.checkAddress(address) }
	}
	c.transport = &http.Transport{
		Proxy:       func(*http.Request) (*url.URL, error) { return p.Proxy, p.checkAddress(address) },
		DialContext: dialer.DialContext, TLSClientConfig: config,
		DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: maxHeader,
	}
	return c, nil
}

// checkAddress refuses link-local addresses, where cloud metadata lives, and loopback inside a cluster.
func (p Prober) checkAddress(address string) error {
	host, _, _ := net.SplitHostPort(address)
	ip, _ := netip.ParseAddr(host)
	switch ip = ip.Unmap(); {
	case ip.IsLinkLocalUnicast(), ip.IsMulticast():
		return fmt.Errorf("%s is link-local or multicast: %w", host, errSkipped)
	case p.InCluster && (ip.IsLoopback() || ip.IsUnspecified() || strings.EqualFold(host, "localhost")):
		return fmt.Errorf("%s is on the API server's own host: %w", host, errSkipped)
	default:
		return nil
	}
}

func (c *connection) traced(ctx context.Context) context.Context {
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{TLSHandshakeDone: func(state tls.ConnectionState, err error) {
		if err == nil {
			c.established.Store(&state)
		}
	}})
}

// reach tells a failure of the webhook from a door that is closed to the exporter alone: a network
// policy, a mesh, or a demand for a client certificate.
func (c *connection) reach(class model.Class, err error) model.Reach {
	var notTLS tls.RecordHeaderError
	switch {
	case class.IsCertificate(), errors.As(err, &notTLS), strings.HasSuffix(err.Error(), "tls: internal error"):
		return model.Reached
	case c.established.Load() == nil, c.askedIdentity.Load() && class != model.ClassTimeout:
		return model.ShutOut
	default:
		return model.Reached
	}
}

// expiries gives the end of the serving certificate and of the CA that vouches for it. Of several
// valid chains the longest-lived counts, so a retired CA left in the bundle does not.
func (c *connection) expiries(err error) (serving, bundle time.Time) {
	var refused *tls.CertificateVerificationError
	if errors.As(err, &refused) && len(refused.UnverifiedCertificates) > 0 {
		return refused.UnverifiedCertificates[0].NotAfter, time.Time{}
	}
	state := c.established.Load()
	if state == nil {
		return serving, bundle
	}
	for _, chain := range state.VerifiedChains {
		served, root := chain[0].NotAfter, chain[len(chain)-1].NotAfter
		for _, certificate := range chain[:len(chain)-1] {
			served = model.Earliest(served, certificate.NotAfter)
		}
		if serving.IsZero() || model.Earliest(served, root).After(model.Earliest(serving, bundle)) || served.Equal(serving) && root.After(bundle) {
			serving, bundle = served, root
		}
	}
	if !c.hasBundle {
		bundle = time.Time{}
	}
	return serving, bundle
}
