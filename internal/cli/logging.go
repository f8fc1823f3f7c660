package cli

import (
	"log/slog"

	"github.com/go-kit/log"
	sloggokit "github.com/tjhop/slog-gokit"
	"k8s.io/klog/v2"
)

// newLogger returns the one logger, which client-go's messages also go through.
func (p *program) newLogger(level slog.Level) *slog.Logger {
	if p.flags.logLevel != "" {
		_ = level.UnmarshalText([]byte(p.flags.logLevel)) // The flag takes only valid levels.
	}
	out := log.NewSyncWriter(p.Err)
	base := log.NewLogfmtLogger(out)
	if p.flags.logFormat == "json" {
		base = log.NewJSONLogger(out)
	}
	logger := slog.New(sloggokit.NewGoKitHandler(base, level))
	klog.SetSlogLogger(logger)
	return logger
}
