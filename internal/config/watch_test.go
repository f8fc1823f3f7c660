package config

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path, content string) {
	t.Helper()
	must(t, os.WriteFile(path, []byte(content), 0o600))
}

// watched is a file under Watch, on a fake clock.
type watched struct {
	t       *testing.T
	path    string
	reload  chan struct{}
	reports chan string
}

func watch(t *testing.T, test func(*testing.T, watched)) {
	synctest.Test(t, func(t *testing.T) {
		w := watched{t, filepath.Join(t.TempDir(), "c.yaml"), make(chan struct{}), make(chan string, 100)}
		write(t, w.path, "labels: {v: first}")
		current, err := Load(w.path)
		must(t, err)
		go Watch(t.Context(), w.path, current, w.reload, func(c *Config, err error) {
			if err != nil {
				w.reports <- "error"
			} else {
				w.reports <- "v=" + c.Labels["v"]
			}
		})
		synctest.Wait()
		test(t, w)
	})
}

// expect lets time pass, and checks what was reported meanwhile.
func (w watched) expect(d time.Duration, want ...string) {
	w.t.Helper()
	time.Sleep(d)
	synctest.Wait()
	var got []string
	for len(w.reports) > 0 {
		got = append(got, <-w.reports)
	}
	if !slices.Equal(got, want) {
		w.t.Errorf("got reports %q, want %q", got, want)
	}
}

func TestWatchReportsEachChangeOnce(t *testing.T) {
	watch(t, func(t *testing.T, w watched) {
		w.expect(10 * time.Second)
		write(t, w.path, "labels: {v: second}")
		w.expect(2*time.Second, "v=second")
		write(t, w.path, "lables: {}")
		w.expect(10*time.Second, "error")
		must(t, os.Remove(w.path))
		w.expect(10*time.Second, "error")
		write(t, w.path, "labels: {v: second}")
		w.expect(10*time.Second, "v=second")
		w.reload <- struct{}{}
		w.expect(settleRequested, "v=second")
	})
}

func TestWatchFollowsSymlinksAndRenames(t *testing.T) {
	watch(t, func(t *testing.T, w watched) {
		for _, version := range []string{"second", "third"} {
			write(t, w.path+version, "labels: {v: "+version+"}")
			must(t, os.Symlink(w.path+version, w.path+".new"))
			must(t, os.Rename(w.path+".new", w.path))
			w.expect(3*time.Second, "v="+version)
		}
	})
}

func TestWatchWaitsForTheWriter(t *testing.T) {
	watch(t, func(t *testing.T, w watched) {
		write(t, w.path, "")
		w.reload <- struct{}{}
		w.expect(4 * time.Second)
		write(t, w.path, "labels: {v: second}")
		w.expect(time.Second, "v=second")

		for content := "labels:\n  v: t"; len(content) < 20; content += "t" {
			write(t, w.path, content)
			w.expect(700 * time.Millisecond)
		}
		write(t, w.path, "labels: {v: third}")
		w.expect(3*time.Second, "v=third")

		write(t, w.path, "")
		w.expect(7*time.Second, "v=")
	})
}

func TestWatchDoesNotReadAPipeOrDeviceAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := watched{t, os.DevNull, make(chan struct{}), make(chan string, 100)}
		go Watch(t.Context(), w.path, mustParse(t, "exclude: [a]"), w.reload, func(_ *Config, err error) { w.reports <- err.Error() })
		w.expect(time.Minute)
		w.reload <- struct{}{}
		w.expect(time.Second, os.DevNull+": only a regular file can be reloaded")
	})
}
