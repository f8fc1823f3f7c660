// Command admission-webhook-exporter probes a cluster's admission webhooks with dry-run requests,
// and exports the results to Prometheus.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/cli"
)

func main() { os.Exit(run()) }

func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal ends the program even if it is waiting for input.
	context.AfterFunc(ctx, stop)
	return cli.Run(ctx, os.Args[1:], cli.Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr})
}
