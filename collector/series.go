package collector

import (
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/model"
)

// series is a constant metric whose label pairs are shared with others. With tens of thousands of
// series, the pairs that prometheus.NewConstMetric builds for each are most of a scrape's memory.
type series struct {
	family    *family
	labels    []*dto.LabelPair
	value     float64
	histogram *model.Histogram
}

func (s *series) Desc() *prometheus.Desc { return s.family.desc }

func (s *series) Write(out *dto.Metric) error {
	out.Label = s.labels
	switch s.family.kind {
	case dto.MetricType_COUNTER:
		out.Counter = &dto.Counter{Value: &s.value}
	case dto.MetricType_HISTOGRAM:
		h := s.histogram
		out.Histogram = &dto.Histogram{SampleCount: &h.Count, SampleSum: &h.Sum, Bucket: make([]*dto.Bucket, len(h.Buckets))}
		buckets := make([]dto.Bucket, len(h.Buckets))
		for i := range buckets {
			buckets[i].CumulativeCount, buckets[i].UpperBound = &h.Buckets[i], &model.DurationBuckets[i]
			out.Histogram.Bucket[i] = &buckets[i]
		}
	default:
		out.Gauge = &dto.Gauge{Value: &s.value}
	}
	return nil
}

// emitter sends the series of one scrape.
type emitter struct {
	*families
	out   chan<- prometheus.Metric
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

func (e *emitter) series(f *family, values []string) *series {
	labels := append(make([]*dto.LabelPair, 0, len(e.identity)+len(values)), e.identity...)
	for i, value := range values {
		labels = append(labels, e.pair(f.labels[i], value))
	}
	slices.SortFunc(labels, func(a, b *dto.LabelPair) int { return strings.Compare(*a.Name, *b.Name) })
	return &series{family: f, labels: labels}
}

func (e *emitter) emit(f *family, value float64, labelValues ...string) {
	s := e.series(f, labelValues)
	s.value = value
	e.out <- s
}

func (e *emitter) emitHistogram(f *family, h *model.Histogram, labelValues ...string) {
	s := e.series(f, labelValues)
	s.histogram = h
	e.out <- s
}
