package cli

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/alecthomas/kingpin/v2"
	"github.com/prometheus/common/version"
	"github.com/prometheus/exporter-toolkit/web"

	"github.com/admissionwebhookexporter/admission-webhook-exporter/probe"
)

const shutdownGrace = 2 * time.Second

func (p *program) serve(app *kingpin.Application) (*kingpin.CmdClause, command) {
	cmd := app.Command("serve", "Probe for ever, and serve the metrics and the status page.").Default()
	return cmd, func(ctx context.Context) (int, error) { return 0, p.runServer(ctx) }
}

func (p *program) runServer(ctx context.Context) error {
	cluster, options, err := p.connect(slog.LevelInfo)
	if err != nil {
		return err
	}
	prober, err := probe.New(cluster, options)
	if err != nil {
		return err
	}
	if err := p.checkWebConfig(); err != nil {
		return err
	}
	handler, err := routes(prober, options.Logger)
	if err != nil {
		return err
	}
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)

	logger := options.Logger
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	var start sync.Once
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 5 * time.Minute,
		ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelDebug),
		// This is called once the address is bound, so a failure to bind is all that gets printed.
		BaseContext: func(net.Listener) context.Context {
			start.Do(func() {
				logger.Info("Probing", "version", version.Version, "apiserver", cluster.Host, "interval", options.Interval, "direct", options.Direct)
				running.Go(func() { prober.Run(ctx) })
			})
			return context.Background()
		},
	}
	failed := make(chan error, 1)
	running.Go(func() { failed <- web.ListenAndServe(server, p.flags.web, logger) })

	for {
		select {
		case <-hangups:
			prober.Reload()
		case err := <-failed:
			return fmt.Errorf("serve on --web.listen-address: %w", err)
		case <-ctx.Done():
			logger.Info("Shutting down")
			grace, cancel := context.WithTimeout(context.Background(), shutdownGrace)
			defer cancel()
			if server.Shutdown(grace) != nil {
				return server.Close()
			}
			return nil
		}
	}
}
