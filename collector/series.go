package collector

import (
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"

	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/model"
)

// emitter builds the series of one scrape, which share their label pairs. With tens of thousands of
// series, the pairs that prometheus.NewConstMetric builds for each are most of a scrape's memory.
type emitter struct {
	*families
	out   func(*family, *dto.Metric)
	pairs map[[2]string]*dto.LabelPair
	// identity holds the labels of the webhook at hand.
	identity []*dto.LabelPair
}

func (e *emitter) pair(name, value string) *dto.LabelPair {
	key := [2]string{name, value}
	pair := e.pairs[key]
	if pair == nil {
		pair = &dto.LabelPair{Name: new(name), Value: new(strings.ToValidUTF8(value, "?"))}
		e.pairs[key] = pair
	}
	return pair
}

func (e *emitter) labelled(f *family, values []string) *dto.Metric {
	labels := append(make([]*dto.LabelPair, 0, len(e.identity)+len(values)), e.identity...)
	for i, value := range values {
		labels = append(labels, e.pair(f.labels[i], value))
	}
	slices.SortFunc(labels, func(a, b *dto.LabelPair) int { return strings.Compare(*a.Name, *b.Name) })
	return &dto.Metric{Label: labels}
}

func (e *emitter) emit(f *family, value float64, labelValues ...string) {
	m := e.labelled(f, labelValues)
	if f.kind == dto.MetricType_COUNTER {
		m.Counter = &dto.Counter{Value: &value}
	} else {
		m.Gauge = &dto.Gauge{Value: &value}
	}
	e.out(f, m)
}

func (e *emitter) emitHistogram(f *family, h *model.Histogram, labelValues ...string) {
	m := e.labelled(f, labelValues)
	m.Histogram = &dto.Histogram{SampleCount: &h.Count, SampleSum: &h.Sum, Bucket: make([]*dto.Bucket, len(h.Buckets))}
	buckets := make([]dto.Bucket, len(h.Buckets))
	for i := range buckets {
		buckets[i].CumulativeCount, buckets[i].UpperBound = &h.Buckets[i], &model.DurationBuckets[i]
		m.Histogram.Bucket[i] = &buckets[i]
	}
	e.out(f, m)
}
