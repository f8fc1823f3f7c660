package config

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"time"
)

const (
	// pollInterval is how often the file is read. Reading by name follows symlink swaps and renames.
	pollInterval = time.Second
	// A file is used only once it has stood still, since its writer may not have finished.
	// Whoever asks for a reload has probably finished.
	settleChanged   = time.Second
	settleRequested = 100 * time.Millisecond
	// settleEmpty is longer: `command > file` leaves it empty for as long as the command thinks,
	// and an empty file drops every exclusion.
	settleEmpty = 5 * time.Second
)

// Watch loads the file again when its content changes or reload fires, and reports each attempt.
// current is what was loaded at start. It returns when ctx ends.
func Watch(ctx context.Context, path string, current *Config, reload <-chan struct{}, report func(*Config, error)) {
	var last fingerprint
	if current != nil {
		last.digest = current.digest
	}
	// A pipe can be read only once, so it has no changes to look for.
	var poll <-chan time.Time
	if info, err := os.Stat(path); err != nil || info.Mode().IsRegular() {
		ticker := time.NewTicker(pollInterval)
		defer ticker.Stop()
		poll = ticker.C
	}
	for {
		requested := false
		select {
		case <-ctx.Done():
			return
		case <-poll:
			if look(path).fingerprint == last {
				continue
			}
		case <-reload:
			requested = true
		}
		wait := settleChanged
		if requested {
			wait = settleRequested
		}
		seen, ok := settle(ctx, path, wait)
		if !ok {
			return
		}
		if !requested && seen.fingerprint == last {
			continue
		}
		last = seen.fingerprint
		if seen.err != nil {
			report(nil, seen.err)
		} else {
			report(parse(path, seen.data))
		}
	}
}

// fingerprint is equal for two looks at the file that would load alike.
type fingerprint struct {
	digest  [sha256.Size]byte
	failure string
}

// sighting is one look at the file.
type sighting struct {
	fingerprint
	data     []byte
	modified time.Time
	err      error
}

func look(path string) sighting {
	var s sighting
	info, err := os.Stat(path)
	switch {
	case err != nil:
		s.err = fileError(path, err)
	case !info.Mode().IsRegular():
		s.err = fmt.Errorf("%s: only a regular file can be reloaded", path)
	default:
		s.modified = info.ModTime()
		s.data, s.err = readFile(path)
	}
	if s.err != nil {
		s.failure = s.err.Error()
	} else {
		s.digest = sha256.Sum256(s.data)
	}
	return s
}

func (s sighting) empty() bool { return s.err == nil && len(bytes.TrimSpace(s.data)) == 0 }

// settle waits until the file has stood still. It reports false if ctx ended first.
func settle(ctx context.Context, path string, wait time.Duration) (sighting, bool) {
	ticker := time.NewTicker(settleRequested)
	defer ticker.Stop()
	seen, since := look(path), time.Now()
	for {
		select {
		case <-ctx.Done():
			return sighting{}, false
		case <-ticker.C:
		}
		next := look(path)
		switch still := time.Since(since); {
		case next.fingerprint != seen.fingerprint, next.empty() && !next.modified.Equal(seen.modified):
			seen, since = next, time.Now()
		case still >= settleEmpty, still >= wait && !seen.empty():
			return seen, true
		}
	}
}
