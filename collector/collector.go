// Package collector turns a probe.Snapshot into Prometheus metrics.
package collector

import (
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/admissionwebhookexporter/admission-webhook-exporter/probe"
)

type collector struct {
	*families
	snapshot func() *probe.Snapshot
}

// New returns a collector that calls snapshot once in each scrape, and sends no request of its own.
// Pass it the Snapshot method of a probe.Prober.
func New(snapshot func() *probe.Snapshot) prometheus.Collector {
	return collector{families: newFamilies(), snapshot: snapshot}
}

func (c collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range c.all {
		out <- desc
	}
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	c.emitAll(c.snapshot(), func(f *family, m *dto.Metric) { out <- series{f.desc, m} })
}

type series struct {
	desc   *prometheus.Desc
	metric *dto.Metric
}

func (s series) Desc() *prometheus.Desc { return s.desc }

func (s series) Write(out *dto.Metric) error {
	out.Label, out.Counter, out.Gauge, out.Histogram = s.metric.GetLabel(), s.metric.GetCounter(), s.metric.GetGauge(), s.metric.GetHistogram()
	return nil
}

// Gather returns the same metrics as New's collector, by name. It spares a large cluster the time
// and memory that a registry spends on checking and sorting every series.
func Gather(snapshot *probe.Snapshot) []*dto.MetricFamily {
	var gathered []*dto.MetricFamily
	filling := map[*family]*dto.MetricFamily{}
	newFamilies().emitAll(snapshot, func(f *family, m *dto.Metric) {
		into := filling[f]
		if into == nil {
			into = &dto.MetricFamily{Name: &f.name, Help: &f.help, Type: &f.kind}
			filling[f], gathered = into, append(gathered, into)
		}
		into.Metric = append(into.Metric, m)
	})
	slices.SortFunc(gathered, func(a, b *dto.MetricFamily) int { return strings.Compare(a.GetName(), b.GetName()) })
	return gathered
}
