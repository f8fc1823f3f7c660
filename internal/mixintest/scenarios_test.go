package mixintest_test

import (
	"slices"

	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/model"
)

// Most faults last from start to stop.
const (
	start = 5 * minute
	stop  = 29 * minute
)

var (
	fault      = between(start, stop)
	slowSpells = spells(start, stop, 3*minute, 6*minute)
	threeBlips = spells(start, start+15*minute, 45, 5*minute)
	twoBlips   = spells(start, start+4*minute, 45, 2*minute)
	oneBlip    = between(start, start+45)

	twoReplicas = []exporter{{instance: "a"}, {instance: "b", lag: 15}}
)

func one(w webhook) []webhook {
	w.name = "w"
	return []webhook{w}
}

func not(w when) when { return func(t int) bool { return !w(t) } }

// restarts is one target whose process is away for 40 s at each of the times.
func restarts(history int, times ...int) []exporter {
	return []exporter{{history: history, running: func(t int) bool {
		return !slices.ContainsFunc(times, func(at int) bool { return between(at, at+40)(t) })
	}}}
}

// replaced is a pod that gives way to a new one at each of the times.
func replaced(times ...int) []exporter {
	var pods []exporter
	from := -hour
	for i, until := range append(times, 2*end) {
		alive := between(from, until)
		pods = append(pods, exporter{instance: string(rune('a' + i)), running: alive, removed: not(alive)})
		from = until + 20
	}
	return pods
}

func down(name string) firing {
	return firing{alert: "Down", severity: "critical", webhook: name, after: start + 2*minute, by: start + 4*minute, until: stop + 5*minute, over: stop + 8*minute}
}

func flapping(name string) firing {
	return firing{alert: "Flapping", severity: "critical", webhook: name, after: start + 2*minute, by: start + 15*minute, until: stop, over: stop + 22*minute}
}

func warning(alert, name string, by int) firing {
	return firing{alert: alert, severity: "warning", webhook: name, after: start + 2*minute, by: start + by, until: stop, over: stop + 22*minute}
}

// standing is an alert on a state that holds for the whole test.
func standing(alert, severity, name, label string) firing {
	return firing{alert: alert, severity: severity, webhook: name, label: label, after: 5 * minute, by: 22 * minute, until: end}
}

func (f firing) with(change func(*firing)) firing {
	change(&f)
	return f
}

var (
	// Each three-minute spell is an outage too. Alertmanager inhibits it once Flapping fires.
	downInSpells   = down("w").with(func(f *firing) { f.until, f.refires = stop, true })
	replicaFailing = warning("ReplicaFailing", "w", 10*minute).with(func(f *firing) { f.label, f.over = `replica="pod-0",`, stop+7*minute })
	exporterDown   = warning("ExporterDown", "", 10*minute).with(func(f *firing) { f.after, f.over = start+5*minute, stop+2*minute })
	exporterLost   = exporterDown.with(func(f *firing) { f.until, f.over = end, 0 })
	uncovered      = standing("Uncovered", "info", "w", "")
)

var flappingScenarios = []scenario{
	{name: "healthy", webhooks: one(webhook{}), records: []record{{"webhook:admission_webhook_state:max{}", end, 0, 0}}},
	{
		name: "one probe in three", webhooks: one(webhook{pathFails: spells(start, stop, 30, 90), oneProbe: true}), want: []firing{flapping("w")},
		// Only Down may outrank flapping.
		records: []record{{"webhook:admission_webhook_state:max{}", stop, 3, 4}},
	},
	{name: "one per burst", webhooks: one(webhook{pathFails: spells(start, stop, 30, 2*minute), oneProbe: true}), want: []firing{flapping("w")}},
	{
		name: "three minutes down and three up", webhooks: one(webhook{fails: slowSpells}), want: []firing{flapping("w"), downInSpells},
		// Counted by probe it would be nearer 0.4, because follow-ups add failures.
		records: []record{{"avg_over_time(webhook_via:admission_webhook_availability:ratio{via='apiserver'}[719s])", 23 * minute, 0.46, 0.54}},
	},
	{
		name: "flapping that thins out", want: []firing{flapping("w").with(func(f *firing) { f.until, f.over = end, 0 })},
		webhooks: one(webhook{fails: func(t int) bool {
			return spells(start, 10*minute, 30, 2*minute)(t) || spells(25*minute, end, 30, 16*minute)(t)
		}}),
	},
	{name: "one failed probe", webhooks: one(webhook{pathFails: between(start, start+30), oneProbe: true})},
	{name: "one blip", webhooks: one(webhook{fails: oneBlip, noEndpoints: oneBlip})},
	{name: "two blips", webhooks: one(webhook{fails: twoBlips}), records: []record{{"webhook_via:admission_webhook_failure_episodes:window{via='apiserver'}", 20 * minute, 2, 2}}},
	{name: "three blips in drains", webhooks: one(webhook{fails: threeBlips, noEndpoints: threeBlips, rollout: true})},
	{name: "three blips outside drains", webhooks: one(webhook{fails: threeBlips}), want: []firing{flapping("w")}},
	{name: "three blips too far apart", webhooks: one(webhook{fails: spells(start, end, 45, 11*minute)})},

	{name: "replica fails", webhooks: one(webhook{replicaFails: fault}), want: []firing{replicaFailing}},
	{name: "replica fails half its calls", webhooks: one(webhook{replicaFails: spells(start, stop, 30, 60)}), want: []firing{replicaFailing}},
	{name: "replica blips", webhooks: one(webhook{replicaFails: oneBlip, pathFails: oneBlip})},
	{
		name:     "replica fails and so does one call",
		webhooks: one(webhook{replicaFails: since(start), pathFails: between(15*minute, 15*minute+30), oneProbe: true}),
		want: []firing{
			replicaFailing.with(func(f *firing) { f.until, f.over = end, 0 }),
			{alert: "Flapping", severity: "critical", webhook: "w", after: 15 * minute, by: 17*minute + 30, until: end},
		},
	},
}

var outageScenarios = []scenario{
	{name: "outage", webhooks: one(webhook{fails: fault, timesOut: since(15 * minute), realFailures: fault}), want: []firing{down("w")}},
	{name: "outage with no diagnosis", webhooks: one(webhook{fails: fault, noDirect: true}), want: []firing{down("w")}},
	{
		name:     "outage that is seldom probed",
		webhooks: []webhook{{name: "w", fails: fault, unprobed: between(start+minute, stop)}, {name: "other"}},
		want:     []firing{down("w")},
	},
	{name: "no service", webhooks: one(webhook{noService: fault, gap: model.ReasonNoOperation, noDirect: true}), want: []firing{down("w"), uncovered}},
	{name: "no endpoints", webhooks: one(webhook{noEndpoints: fault, gap: model.ReasonNoOperation}), want: []firing{down("w")}},
	{name: "no served resource", webhooks: one(webhook{noService: fault, noEndpoints: fault, gap: model.ReasonNoResource, noDirect: true}), want: []firing{uncovered}},
	{name: "uninstalled", webhooks: []webhook{{name: "w", fails: since(start), noEndpoints: since(start), deleted: since(start + minute)}, {name: "other"}}},
	{name: "only direct probes fail", webhooks: one(webhook{directFails: fault}), want: []firing{warning("DirectProbesFailing", "w", 8*minute)}},

	{name: "fail-open outage", webhooks: one(webhook{failOpen: true, fails: fault, realFailures: fault}), want: []firing{warning("FailingOpen", "w", 4*minute)}},
	{name: "fail-open flapping", webhooks: one(webhook{failOpen: true, fails: spells(start, stop, 30, 2*minute)}), want: []firing{warning("FailingOpen", "w", 15*minute)}},
	{name: "fail-open without endpoints", webhooks: one(webhook{failOpen: true, noEndpoints: fault, noDirect: true}), want: []firing{warning("FailingOpen", "w", 4*minute)}},
	{name: "fail-open blip", webhooks: one(webhook{failOpen: true, fails: oneBlip})},

	{name: "masked", webhooks: []webhook{{name: "culprit", fails: fault}, {name: "w", masked: fault, noDirect: true}}, want: []firing{down("culprit")}},
	{name: "unattributed", webhooks: one(webhook{unattributed: fault, noDirect: true}), want: []firing{warning("ChainFailing", "w", 8*minute)}},
	{name: "unattributed blip", webhooks: one(webhook{unattributed: oneBlip})},
	{name: "real traffic fails", webhooks: one(webhook{realFailures: fault}), want: []firing{warning("RealTrafficFailing", "w", 12*minute)}},
	{name: "real traffic fails open", webhooks: one(webhook{failOpen: true, realFailures: fault}), want: []firing{warning("RealTrafficFailing", "w", 12*minute)}},
	{name: "real traffic blips", webhooks: one(webhook{realFailures: between(start, start+2*minute)})},
}

// behind is the path's alerts. They must span the page `like`, or Alertmanager would let it through.
func behind(like firing, names ...string) []firing {
	want := []firing{like.with(func(f *firing) { f.alert, f.webhook, f.over = "PathBroken", "", like.over+2*minute })}
	for _, name := range names {
		want = append(want, want[0].with(func(f *firing) { f.alert, f.severity, f.webhook = "BehindBrokenPath", "info", name }))
	}
	return want
}

// uninhibited counts the evaluations in which w pages and nothing inhibits it.
var uninhibited = record{`(sum(count_over_time((
	ALERTS{webhook="w", severity="critical", alertstate="firing"} unless on () ALERTS{webhook="w", alertname="AdmissionWebhookBehindBrokenPath"}
)[1h:30s])) or vector(0))`, end, 0, 0}

var pathScenarios = []scenario{
	{
		name:     "path down",
		webhooks: []webhook{{name: "w", pathFails: fault}, {name: "x", pathFails: fault}, {name: "unrelated", fails: fault}},
		want:     append(behind(down(""), "w", "x"), down("w"), down("x"), down("unrelated")),
		records:  []record{uninhibited},
	},
	{
		name:     "path flaps",
		webhooks: []webhook{{name: "w", pathFails: spells(start, stop, 30, 2*minute)}, {name: "x", pathFails: spells(start, stop, 30, 3*minute)}},
		want:     append(behind(flapping(""), "w", "x"), flapping("w"), flapping("x")),
		records:  []record{uninhibited},
	},
	{
		name:     "path fails too seldom for a webhook to page",
		webhooks: []webhook{{name: "w", pathFails: spells(start, 15*minute, 45, 6*minute)}, {name: "x", pathFails: spells(start, 15*minute, 45, 6*minute)}},
		want:     behind(firing{severity: "critical", after: start + 9*minute, by: start + 11*minute, until: 18 * minute, over: 20 * minute}, "w", "x"),
	},
	{
		name:     "path down for one service",
		webhooks: []webhook{{name: "w", service: "engine", pathFails: fault}, {name: "x", service: "engine", pathFails: fault}},
		want:     []firing{down("w"), down("x")},
	},
	{name: "path blips", webhooks: []webhook{{name: "w", pathFails: oneBlip}, {name: "x", pathFails: oneBlip}}},
	{name: "path blips in drains", webhooks: []webhook{{name: "w", pathFails: threeBlips, rollout: true}, {name: "x", pathFails: threeBlips, rollout: true}}},
}

var exporterScenarios = []scenario{
	{name: "restart with old episodes", webhooks: one(webhook{fails: twoBlips}), exporters: restarts(57, 12*minute)},
	{name: "one old episode", webhooks: one(webhook{fails: twoBlips}), exporters: restarts(1)},
	{name: "crash loop in an outage", webhooks: one(webhook{fails: fault}), exporters: restarts(0, 10*minute, 13*minute, 16*minute), want: []firing{down("w")}},
	{name: "new pods in an outage", webhooks: one(webhook{fails: fault}), exporters: replaced(10*minute, 13*minute, 16*minute), want: []firing{down("w")}},
	{name: "restart while flapping", webhooks: one(webhook{fails: slowSpells}), exporters: restarts(9, 15*minute, 21*minute), want: []firing{flapping("w"), downInSpells}},
	{
		// The new pod's first probe meets the third blip, so its series can start at 1.
		name: "new pod while flapping", webhooks: one(webhook{fails: threeBlips}), exporters: replaced(start+10*minute-20, 20*minute), want: []firing{flapping("w")},
	},
	{name: "new pod while a replica fails", webhooks: one(webhook{replicaFails: fault}), exporters: replaced(20 * minute), want: []firing{replicaFailing}},

	{name: "two replicas and two blips", webhooks: one(webhook{fails: twoBlips}), exporters: twoReplicas},
	{name: "two replicas and an outage", webhooks: one(webhook{fails: fault}), exporters: twoReplicas, want: []firing{down("w")}},
	{name: "two replicas and flapping", webhooks: one(webhook{fails: threeBlips}), exporters: twoReplicas, want: []firing{flapping("w")}},
	{name: "one of two sees an outage", webhooks: one(webhook{fails: fault}), exporters: []exporter{{}, {instance: "b", blind: true}}, want: []firing{down("w")}},
	{name: "one of two sees flapping", webhooks: one(webhook{fails: threeBlips}), exporters: []exporter{{}, {instance: "b", blind: true}}, want: []firing{flapping("w")}},
	{name: "one of two is cut off", webhooks: one(webhook{noEndpoints: oneBlip}), exporters: []exporter{{}, {instance: "b", cutOff: since(start + 30)}}},

	{name: "not answering", webhooks: one(webhook{}), exporters: []exporter{{running: not(fault)}}, want: []firing{exporterDown}},
	{name: "gone", webhooks: one(webhook{}), exporters: []exporter{{removed: since(start)}}, want: []firing{exporterLost}},
	{
		name: "cut off in a blip", webhooks: one(webhook{noEndpoints: between(start-30, start+15), risk: model.RiskSingleReplica, expiry: func(int) int { return 7*day + 10*minute }}),
		exporters: []exporter{{cutOff: since(start), noGuard: true}}, want: []firing{exporterLost},
	},
	{name: "stalled in a blip", webhooks: one(webhook{fails: between(start-30, start+15)}), exporters: []exporter{{stalled: fault}}, want: []firing{exporterDown}},
	{name: "stalled on a failed probe and bare", webhooks: one(webhook{fails: between(start-25, start), noDirect: true}), exporters: []exporter{{stalled: fault, bare: true}}, want: []firing{exporterDown}},
	{name: "no probe ends", webhooks: one(webhook{unprobed: fault}), want: []firing{exporterDown}},
	{
		name: "cut off in an outage", webhooks: one(webhook{noEndpoints: since(start)}), exporters: []exporter{{cutOff: since(stop)}},
		want: []firing{down("w"), exporterLost.with(func(f *firing) { f.after, f.by = stop+5*minute, stop+7*minute })},
	},
	{name: "bare and an outage", webhooks: one(webhook{fails: fault}), exporters: []exporter{{bare: true}}, want: []firing{down("w")}},
	{name: "no webhooks", exporters: []exporter{{bare: true}}},
	{name: "guard missing", exporters: []exporter{{noGuard: true}, {instance: "b", noGuard: true}}, want: []firing{standing("GuardMissing", "warning", "", "")}},
	{name: "stretched", webhooks: one(webhook{}), exporters: []exporter{{stretch: 5}}, want: []firing{standing("ExporterBehind", "warning", "", "")}},
	{
		name: "stretched and bare", webhooks: one(webhook{}), exporters: []exporter{{stretch: 3, bare: true}},
		want: []firing{standing("ExporterBehind", "warning", "", "").with(func(f *firing) { f.by = 23 * minute })},
	},
}

var (
	slow     = standing("Slow", "warning", "w", "")
	expiring = standing("CertificateExpiring", "warning", "w", `certificate="serving",`)
)

// rotating is a certificate that is replaced each period, until a time.
func rotating(lifetime, period, until int) func(int) int {
	return func(t int) int { return min(max(t, 0), until)/period*period + lifetime }
}

var adviceScenarios = []scenario{
	{name: "slow", webhooks: one(webhook{latency: 8.5}), want: []firing{slow}},
	{name: "slow with no direct probes", webhooks: one(webhook{latency: 8.5, noDirect: true}), want: []firing{slow}},
	{name: "half its timeout", webhooks: one(webhook{latency: 5.1})},
	{name: "slow neighbour", webhooks: one(webhook{chainLatency: 9})},

	{name: "certificate near its end", webhooks: one(webhook{expiry: rotating(3*day, day, 0)}), exporters: replaced(20 * minute), want: []firing{expiring}},
	{name: "certificate far from its end", webhooks: one(webhook{expiry: rotating(8*day, day, 0)})},
	{name: "certificate for a day", webhooks: one(webhook{expiry: rotating(9*hour, day, 0)})},
	{name: "certificate rotates", webhooks: one(webhook{expiry: rotating(30*minute, 20*minute, end)})},
	{name: "certificate for days rotates", webhooks: one(webhook{expiry: rotating(3*day, 5*minute, 5*minute)})},
	{
		name: "certificate stops rotating", webhooks: one(webhook{expiry: rotating(30*minute, 10*minute, 10*minute)}),
		want: []firing{expiring.with(func(f *firing) { f.after, f.by = 45*minute, 49*minute })},
	},

	{name: "risk", webhooks: one(webhook{risk: model.RiskSelfDeadlock}), exporters: restarts(0, 30*minute), want: []firing{standing("Risky", "info", "w", `risk="self_deadlock",`)}},
	{name: "forbidden", webhooks: one(webhook{gap: model.ReasonForbidden}), want: []firing{uncovered}},
	{name: "covered directly", webhooks: one(webhook{gap: model.ReasonNoOperation})},
	{name: "excluded", webhooks: one(webhook{gap: model.ReasonExcluded, noDirect: true})},
}

var scenarios = slices.Concat(flappingScenarios, outageScenarios, pathScenarios, exporterScenarios, adviceScenarios)
