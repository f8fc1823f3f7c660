package mixintest_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/mixintest"
)

// All scenarios share one Prometheus, each as a cluster, so this also shows that clusters stay apart.
func TestScenarios(t *testing.T) {
	t.Parallel()
	for _, s := range []suite{
		// The slowest: the fault just misses a probe, which just misses a scrape, and the records come late.
		{phase: phase{probe: 10, scrape: 15, fault: 25, lateRecords: true}},
		{phase: phase{}, horizon: stop + 9*minute},
		{phase: phase{probe: 20, fault: 5, lateRecords: true}, horizon: 24 * minute},
	} {
		t.Run(fmt.Sprintf("%+v", s.phase), func(t *testing.T) {
			t.Parallel()
			s.clusterLabel = "cluster"
			s.run(t, s.together(scenarios...))
		})
	}
}

func named(t *testing.T, name string) scenario {
	t.Helper()
	i := slices.IndexFunc(scenarios, func(sc scenario) bool { return sc.name == name })
	if i < 0 {
		t.Fatalf("no scenario is named %q", name)
	}
	return scenarios[i]
}

func TestEveryAlertHasAScenario(t *testing.T) {
	t.Parallel()
	tested := map[string]bool{}
	for _, sc := range scenarios {
		for _, f := range sc.want {
			tested["AdmissionWebhook"+f.alert] = true
		}
	}
	for _, rule := range alerts(render(t, "")) {
		if !tested[rule.Alert] {
			t.Errorf("no scenario raises %s", rule.Alert)
		}
	}
}

func TestSeriesWithoutAClusterLabel(t *testing.T) {
	t.Parallel()
	s := suite{horizon: stop + 9*minute}
	s.run(t,
		suite{horizon: 20 * minute}.together(named(t, "path flaps")),
		s.together(named(t, "cut off in an outage")),
		suite{horizon: 15 * minute}.together(scenario{exporters: []exporter{{removed: since(-hour)}}, want: []firing{exporterLost.with(func(f *firing) { f.after, f.by = 5*minute, 6*minute })}}),
	)
}

func TestChangedConfig(t *testing.T) {
	t.Parallel()
	s := suite{horizon: stop + 4*minute, job: "probes", clusterLabel: "site", config: `{
		exporterSelector: 'job="probes"', apiserverSelector: 'job="other"', clusterLabel: 'site',
		flappingEpisodes: 2, flappingWindow: '10m', downFor: '6m', downHold: '1m', slowRatio: 0.4,
		severities+: { Flapping: 'page' },
	}`}
	changed := func(name string, want ...firing) scenario {
		return scenario{name: name, webhooks: named(t, name).webhooks, exporters: named(t, name).exporters, want: want}
	}
	s.run(t, s.together(
		changed("two blips", firing{alert: "Flapping", severity: "page", webhook: "w", after: start + 2*minute, by: start + 3*minute, until: start + 11*minute, over: start + 13*minute}),
		changed("outage", firing{alert: "Down", severity: "critical", webhook: "w", after: start + 6*minute, by: start + 7*minute, until: stop + minute, over: stop + 3*minute}),
		changed("half its timeout", slow),
		changed("real traffic fails"),
		changed("gone", exporterLost),
	))
}

func TestNoClusterLabelConfigured(t *testing.T) {
	t.Parallel()
	s := suite{config: `{clusterLabel: ''}`, horizon: 10 * minute}
	s.run(t, s.together(named(t, "path down")))
}

func TestOneClusterOfForty(t *testing.T) {
	t.Parallel()
	operator := scenario{name: "operator"}
	for i := range 37 {
		name := fmt.Sprint("hook-", i)
		operator.webhooks = append(operator.webhooks, webhook{name: name, service: "operator", fails: fault, noDirect: true})
		operator.want = append(operator.want, down(name))
	}
	fleet := []scenario{operator, named(t, "gone")}
	for i := range 38 {
		fleet = append(fleet, scenario{name: fmt.Sprint("cluster-", i)})
	}
	s := suite{clusterLabel: "cluster", horizon: 12 * minute}
	s.run(t, s.together(fleet...))
}

func TestBadDurationIsNamed(t *testing.T) {
	t.Parallel()
	_, err := mixintest.Render(`{downHold: '1h30m'}`)
	if err == nil || !strings.Contains(err.Error(), `"1h30m" is not a whole number with one unit`) {
		t.Errorf("got %v, want an error that names the duration", err)
	}
}

// The scenarios show that the labels stay the same while the class changes. This shows what the text says.
func TestDescriptions(t *testing.T) {
	t.Parallel()
	const (
		w        = "validating webhook w (policy) in cluster "
		nothing  = " Leading error class: none seen. Cause: not diagnosed."
		refusing = ", so it refuses every write that matches."
	)
	cases := []struct {
		scenario, alert string
		at              int
		description     string
	}{
		{"outage", "Down", 10 * minute, "The API server cannot call the " + w + "outage" + refusing + " Leading error class: eof. Cause: backend."},
		{"outage", "Down", 20 * minute, "The API server cannot call the " + w + "outage" + refusing + " Leading error class: timeout. Cause: backend."},
		{"no endpoints", "Down", 10 * minute, "The API server cannot call the " + w + "no endpoints" + refusing + nothing},
		{"replica fails", "ReplicaFailing", 15 * minute, "Replica pod-0 of the " + w + "replica fails is ready but keeps failing direct probes, while others answer. Leading error class: eof. Cause: replica."},
		{"path flaps", "PathBroken", 15 * minute, "Calls from the API server in cluster path flaps fail for several Services whose replicas all answer directly. " +
			"Look at what lies between: the tunnel, a firewall, a proxy or the CNI. Affected: w.system x.system."},
		{"slow", "Slow", 15 * minute, "The " + w + "slow takes over 70% of its timeout: 8.5s on average, via direct." + nothing},
		{"certificate near its end", "CertificateExpiring", 15 * minute, "The serving certificate of the " + w + "certificate near its end ends at 1970-01-04 00:00:00 +0000 UTC and has not been replaced." + nothing},
		{"forbidden", "Uncovered", 20 * minute, "No probe through the API server reaches the " + w + "forbidden, so its failures may not page. Reason: forbidden."},
	}

	s, rules := suite{clusterLabel: "cluster"}, alerts(render(t, ""))
	var tests []object
	for _, c := range cases {
		sc := named(t, c.scenario)
		f := sc.want[slices.IndexFunc(sc.want, func(f firing) bool { return f.alert == c.alert })]
		rule := rules[slices.IndexFunc(rules, func(r mixintest.Rule) bool { return r.Alert == "AdmissionWebhook"+c.alert })]
		labels := object{"cluster": sc.name, "severity": f.severity}
		if f.webhook != "" {
			labels = object{
				"cluster": sc.name, "severity": f.severity, "kind": "validating", "configuration": "policy",
				"webhook": f.webhook, "service_namespace": "system", "service_name": f.webhook,
			}
		}
		if name, value, ok := strings.Cut(f.label, "="); ok {
			labels[name] = strings.Trim(value, `",`)
		}
		tests = append(tests, object{"interval": s.step(), "input_series": s.input(sc), "alert_rule_test": []object{{
			"alertname": rule.Alert,
			"eval_time": fmt.Sprintf("%ds", c.at),
			"exp_alerts": []object{{"exp_labels": labels, "exp_annotations": object{
				"summary": rule.Annotations["summary"], "runbook_url": rule.Annotations["runbook_url"], "description": c.description,
			}}},
		}}})
	}
	s.run(t, tests...)
}

func alerts(mixin *mixintest.Mixin) []mixintest.Rule {
	var rules []mixintest.Rule
	for _, group := range mixin.Alerts.Groups {
		rules = append(rules, group.Rules...)
	}
	return rules
}
