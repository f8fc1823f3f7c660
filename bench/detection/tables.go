package detection

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/testcluster/incident"
)

// inTableOrder puts the faults before the healthy controls.
func inTableOrder(a, b incident.Scenario) int {
	rank := func(s incident.Scenario) int {
		if s.Cause == "" {
			return 1
		}
		return 0
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Name, b.Name))
}

func (r *run) print(shared map[*watcher][]alert) {
	page := r.Page
	r.Heading("Detection")
	if r.length != fullRun {
		page.Textf("**Smoke test: the incidents lasted %s in place of %s, so these figures and verdicts mean nothing.**", r.length, fullRun)
	}
	page.Textf("All incidents run at once for %s, and each watcher has its own copies. Times are minutes and seconds from the start of the fault. "+
		"Chance decides A and E, so each watcher gets %d of them.", clock(r.length), copies)
	page.Table([]string{"Watcher", "What it does"}, [][]string{
		{r.full.title, "Default flags, with direct probes on as in a cluster. Its counts are read every second"},
		{r.loop.title, "The same with `--probe.burst=0 --probe.direct=off`"},
		{r.blackbox.title, fmt.Sprintf("Version %s posts a review to the Service every %s, on a fresh connection to a random ready pod. The same NetworkPolicy applies to it", r.blackboxVersion, scrapeInterval)},
		{r.endpoints.title, fmt.Sprintf("Reads the count every %s, and takes any fall for a fault", scrapeInterval)},
	})

	var seen, placed [][]string
	for i, s := range r.full.subjects {
		loop, endpoints := r.loop.subjects[i], "no Service to watch"
		if s.Service != nil {
			endpoints = r.endpoints.subjects[i].sighting()
		}
		summary := s.Summary
		if i > 0 && r.full.subjects[i-1].Name == s.Name {
			summary = "the same"
		}
		seen = append(seen, []string{s.label(), summary, s.sighting(), loop.sighting(), r.blackbox.subjects[i].sighting(), endpoints})
		placed = append(placed, []string{s.label(), s.place(), listAlerts(s.alerts, s.began), loop.place(), listAlerts(loop.alerts, loop.began)})
	}
	page.Textf("### Who sees the fault")
	page.Textf("A cell gives the time of the first failure, and how many of the watcher's probes failed.")
	page.Table([]string{"Incident", "What happens", r.full.title, r.loop.title, r.blackbox.title, r.endpoints.title}, seen)

	page.Textf("### Who names its place, and what fires")
	page.Textf("Only the exporter gives a cause. The alerts are the mixin's defaults in a Prometheus that scrapes every %s, before any inhibition by Alertmanager. Those in bold page.", scrapeInterval)
	page.Table([]string{"Incident", "Exporter: cause", "Exporter: alerts", "Loop: cause", "Loop: alerts"}, placed)

	r.printVariants()

	var rows [][]string
	for _, w := range r.withExporters() {
		rows = append(rows, []string{w.title, listAlerts(shared[w], w.subjects[0].began)})
	}
	page.Textf("### Alerts about the whole cluster")
	page.Textf("Several Services with a broken path at once rightly raise `PathBroken`. The test cluster has no guard policy, which raises `GuardMissing`.")
	page.Table([]string{"Watcher", "Alerts"}, rows)

	for _, w := range append(r.withExporters(), r.blackbox, r.endpoints) {
		for _, s := range w.subjects {
			if s.early > 0 {
				page.Textf("%s counted %d failures of %s before the fault began. They are left out above.", w.title, s.early, s.label())
			}
		}
	}
	page.Targets(targets(r.full.subjects))
}

func (r *run) printVariants() {
	var rows [][]string
	for _, scenario := range []incident.Scenario{incident.FlakyTunnel, incident.StallingReplica} {
		for _, w := range []*watcher{r.full, r.pair, r.warm, r.loop} {
			for _, s := range w.subjects {
				if s.Name == scenario.Name {
					rows = append(rows, []string{s.label(), w.title, s.when(s.seen), s.apiServer.String(), s.direct.String(), s.writes.String(), s.place(), listAlerts(s.alerts, s.began)})
				}
			}
		}
	}
	r.Page.Textf("### Two replicas, and warm connections")
	r.Page.Textf("The counts of two replicas are added up. To keep the API server's connections warm, each webhook gets %d concurrent dry-run writes every %s, from before the fault on.", warmWrites, warmInterval)
	r.Page.Table([]string{"Incident", "Watcher", "Seen", "Dry-runs failed", "Direct probes failed", "Background writes failed", "Cause", "Alerts"}, rows)
}

// label turns "a-flaky-tunnel" into "A flaky tunnel", with the copy's number where there are several.
func (s *subject) label() string {
	words := strings.Split(s.Name, "-")
	words[0] = strings.ToUpper(words[0][:1]) + words[0][1:]
	if isRandom(s.Scenario) {
		words = append(words, s.Namespace[strings.LastIndex(s.Namespace, "-")+1:])
	}
	return strings.Join(words, " ")
}

func (s *subject) sighting() string {
	all := s.apiServer
	all.add(s.direct)
	switch {
	case all.total == 0:
		return "no conclusive probe"
	case s.isFault():
		return fmt.Sprintf("%s (%s)", s.when(s.seen), all)
	case s.seen.IsZero():
		return fmt.Sprintf("quiet (%s)", all)
	default:
		return fmt.Sprintf("**false alarm** %s (%s)", s.when(s.seen), all)
	}
}

func (s *subject) place() string {
	var parts []string
	if !s.placed.IsZero() {
		text := fmt.Sprintf("`%s` %s", s.Cause, s.when(s.placed))
		if s.Culprit != nil {
			text += ", naming the pod"
		}
		parts = append(parts, text)
	}
	for _, cause := range s.otherCauses {
		format := "at times `%s`"
		switch {
		case cause == s.Cause:
			format = "at times `%s` with the wrong pods"
		case s.placed.IsZero():
			format = "`%s`"
		}
		parts = append(parts, fmt.Sprintf(format, cause))
	}
	return listOrNone(parts)
}

func (s *subject) when(moment time.Time) string {
	if moment.IsZero() {
		return "never"
	}
	return clock(moment.Sub(s.began))
}

func (t tally) String() string {
	if t.total == 0 {
		return "-"
	}
	return fmt.Sprintf("%d of %d", t.failed, t.total)
}

func listAlerts(alerts []alert, began time.Time) string {
	var parts []string
	for _, a := range alerts {
		name := a.name
		if a.pages {
			name = "**" + name + "**"
		}
		parts = append(parts, name+" "+clock(a.at.Sub(began)))
	}
	return listOrNone(parts)
}

func listOrNone(parts []string) string { return cmp.Or(strings.Join(parts, "; "), "none") }

func clock(d time.Duration) string {
	if d < 0 {
		return "-" + clock(-d)
	}
	seconds := int(d.Round(time.Second).Seconds())
	return fmt.Sprintf("%d:%02d", seconds/60, seconds%60)
}
