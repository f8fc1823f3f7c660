package mixintest_test

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/mixintest"
)

// This file turns scenarios into cases for `promtool test rules`.

// phase places probes, scrapes and faults against the evaluations, which run at multiples of the interval.
type phase struct {
	probe, fault int
	// scrape is 0 or half the interval. With the latter no sample lies on the edge of a range, which
	// is how ranges always behave in Prometheus 3.
	scrape int
	// lateRecords evaluates alerts before the recording rules, so that they read the previous results.
	lateRecords bool
}

// scenario is one cluster, and every alert that must fire in it. Any other alert fails the test.
type scenario struct {
	name      string
	webhooks  []webhook
	exporters []exporter
	want      []firing
	records   []record
}

// firing is an alert that fires once, without a break.
type firing struct {
	alert, severity, webhook string
	// label is one more label that it has.
	label string
	// It starts between `after` and `by`, lasts until `until` at least, and is over by `over` unless that is zero.
	after, by, until, over int
	// refires lifts the demand for one unbroken run.
	refires bool
}

// record is an expression whose only result lies within bounds at a time.
type record struct {
	expr      string
	at        int
	low, high float64
}

type object = map[string]any

// suite holds the settings that a run's _config must agree with.
type suite struct {
	config, job, clusterLabel string
	phase                     phase
	// horizon cuts the run short, and drops the checks that lie beyond it.
	horizon int
}

func (s suite) end() int { return cmp.Or(s.horizon, end) }

func (s suite) scope(sc scenario) string {
	if s.clusterLabel == "" {
		return ""
	}
	return fmt.Sprintf("%s=%q,", s.clusterLabel, sc.name)
}

func (s suite) input(sc scenario) []object {
	exporters := sc.exporters
	if exporters == nil {
		exporters = []exporter{{}}
	}
	input := s.encode(scrapeAPIServer(sc.webhooks), s.scope(sc)+`job="apiserver",instance="master"`)
	for _, e := range exporters {
		instance := cmp.Or(e.instance, "a")
		target := fmt.Sprintf(`job=%q,instance=%q,namespace="monitoring",pod="exporter-%s"`, cmp.Or(s.job, mixintest.ExporterJob), instance, instance)
		input = append(input, s.encode(e.scrape(sc.webhooks, s.phase), s.scope(sc)+target)...)
	}
	return input
}

// step is the spacing of promtool's input: the interval, or half of it if scrapes fall between evaluations.
func (s suite) step() string { return fmt.Sprintf("%ds", cmp.Or(s.phase.scrape, interval)) }

// encode writes scrapes in promtool's notation.
func (s suite) encode(scrapes []series, target string) []object {
	keys := map[seriesKey]bool{}
	for _, found := range scrapes {
		for key := range found {
			keys[key] = true
		}
	}
	var input []object
	for key := range keys {
		var values []string
		existed := false
		for _, found := range scrapes[:s.end()/interval+1] {
			if s.phase.scrape != 0 {
				values = append(values, "_")
			}
			value, exists := found[key]
			switch {
			case exists:
				values = append(values, strconv.FormatFloat(value, 'f', -1, 64))
			case existed:
				values = append(values, "stale")
			default:
				values = append(values, "_")
			}
			existed = exists
		}
		input = append(input, object{"series": key.metric + "{" + key.labels + target + "}", "values": strings.Join(values, " ")})
	}
	return input
}

// checks returns expressions over ALERTS. All but the last must be empty, and on failure give the offending time.
func (s suite) checks(sc scenario) []object {
	fired := func(matchers string) string {
		return fmt.Sprintf(`ALERTS{%s%salertstate="firing"}`, s.scope(sc), matchers)
	}
	services := map[string]string{}
	for _, w := range sc.webhooks {
		services[w.name] = cmp.Or(w.service, w.name)
	}

	var checks, all []object
	end := s.end()
	empty := func(at int, format string, args ...any) {
		checks = append(checks, object{"expr": fmt.Sprintf(format, args...), "eval_time": fmt.Sprintf("%ds", at)})
	}
	for _, f := range sc.want {
		if f.after > end {
			continue
		}
		labels := fmt.Sprintf(`alertname="AdmissionWebhook%s",severity=%q,`, f.alert, f.severity) + f.label
		if f.webhook != "" {
			labels += webhook{name: f.webhook}.labels() + fmt.Sprintf(`service_namespace="system",service_name=%q,`, services[f.webhook])
		}
		all = append(all, object{"labels": "{" + s.scope(sc) + labels + `alertstate="firing"}`, "value": 1})

		times := fmt.Sprintf("(timestamp(%s)[%ds:%ds])", fired(labels), end+interval, interval)
		first, last, shift := "min_over_time"+times, "max_over_time"+times, s.phase.fault
		empty(end, "%s - %d < %d or %[1]s - %[2]d > %[4]d", first, shift, f.after, f.by)
		empty(end, "%s + %d < %d", last, interval, min(f.until+shift, end))
		if f.over != 0 && f.over < end {
			empty(end, "%s + %d > %d", last, interval, f.over+shift)
		}
		if !f.refires {
			empty(end, "count_over_time%s != (%s - %s) / %d + 1", times, last, first, interval)
		}
	}
	for _, r := range sc.records {
		expr := strings.ReplaceAll(r.expr, "{", "{"+s.scope(sc))
		empty(min(r.at, end), "%s < %g or %[1]s > %[3]g or absent(%[1]s)", expr, r.low, r.high)
	}
	return append(checks, object{
		"expr":        fmt.Sprintf("max_over_time(%s[%ds])", fired(""), end+interval),
		"eval_time":   fmt.Sprintf("%ds", end),
		"exp_samples": all,
	})
}

// together makes one promtool test of the scenarios, each as its own cluster.
func (s suite) together(scenarios ...scenario) object {
	var input, checks []object
	for _, sc := range scenarios {
		input, checks = append(input, s.input(sc)...), append(checks, s.checks(sc)...)
	}
	return object{"interval": s.step(), "input_series": input, "promql_expr_test": checks}
}

func (s suite) run(t *testing.T, tests ...object) {
	t.Helper()
	mixin, dir := render(t, s.config), t.TempDir()
	must(t, mixin.Write(dir))

	groups := slices.Concat(mixin.Rules.Groups, mixin.Alerts.Groups)
	if s.phase.lateRecords {
		groups = slices.Concat(mixin.Alerts.Groups, mixin.Rules.Groups)
	}
	var order []string
	for _, group := range groups {
		order = append(order, group.Name)
	}
	text, err := yaml.Marshal(object{
		"rule_files":          []string{"rules.yaml", "alerts.yaml"},
		"evaluation_interval": fmt.Sprintf("%ds", interval),
		"group_eval_order":    order,
		"tests":               tests,
	})
	must(t, err)
	file := filepath.Join(dir, "test.yaml")
	must(t, os.WriteFile(file, text, 0o600))
	runTool(t, "promtool", "test", "rules", file)
}

func runTool(t *testing.T, name string, args ...string) {
	t.Helper()
	path, err := mixintest.Tool(t.Context(), name)
	must(t, err)
	cmd := exec.CommandContext(t.Context(), path, args...)
	cmd.Env = append(os.Environ(), "GOGC=400") // Trades memory for time.
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", name, err, out)
	}
}

var renderDefault = sync.OnceValues(func() (*mixintest.Mixin, error) { return mixintest.Render("") })

func render(t *testing.T, config string) *mixintest.Mixin {
	t.Helper()
	mixin, err := renderDefault()
	if config != "" {
		mixin, err = mixintest.Render(config)
	}
	must(t, err)
	return mixin
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
