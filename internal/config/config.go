// Package config reads the configuration file, and reads it again when it changes.
package config

import (
	"cmp"
	"crypto/sha256"
	"regexp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/model"
)

// Config is the content of a configuration file. The zero value is the default. It is never changed once loaded.
type Config struct {
	// Labels and Annotations go on every probe object.
	Labels, Annotations map[string]string

	include, exclude []pattern
	entries          []entry
	// digest is that of the file's bytes, by which Watch knows a change.
	digest [sha256.Size]byte
}

// Settings is what the file says about one webhook.
type Settings struct {
	// Namespace is empty to let the plan choose.
	Namespace string
	// Interval is 0 to use the flag's.
	Interval      time.Duration
	NoBursts      bool
	AcceptedRisks []model.Risk
	// Object replaces the generated probe object. It has apiVersion and kind, and only JSON's
	// types, with whole numbers as int64.
	Object map[string]any
}

// entry is one item of `webhooks`. A zero field was not given.
type entry struct {
	name      pattern
	namespace string
	interval  time.Duration
	bursts    *bool
	risks     []model.Risk
	object    map[string]any
}

// Excludes reports whether no request may meet the webhook.
func (c *Config) Excludes(w *model.Webhook) bool {
	matches := func(p pattern) bool { return p.matches(w.ID) }
	return w.OptedOut || slices.ContainsFunc(c.exclude, matches) || len(c.include) > 0 && !slices.ContainsFunc(c.include, matches)
}

// For merges every entry that matches the webhook, later ones overriding. The caller may change the result.
func (c *Config) For(id model.ID) Settings {
	var s Settings
	for _, e := range c.entries {
		if !e.name.matches(id) {
			continue
		}
		s.Namespace = cmp.Or(e.namespace, s.Namespace)
		s.Interval = cmp.Or(e.interval, s.Interval)
		if e.bursts != nil {
			s.NoBursts = !*e.bursts
		}
		if e.risks != nil {
			s.AcceptedRisks = slices.Clone(e.risks)
		}
		if e.object != nil {
			s.Object = runtime.DeepCopyJSON(e.object)
		}
	}
	return s
}

// pattern is a name with the wildcards * and ?.
type pattern struct{ *regexp.Regexp }

func (p pattern) matches(id model.ID) bool {
	return p.MatchString(id.Name) || p.MatchString(id.Configuration) || p.MatchString(id.Configuration+"/"+id.Name)
}
