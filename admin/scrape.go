package admin

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/sluice/sluice/core"
)

// A family describes one metric.
type family struct {
	name, help string
	kind       dto.MetricType
	desc       *prometheus.Desc
}

// newFamily takes label names in alphabetical order, as every labelSet is.
func newFamily(kind dto.MetricType, name, help string, labels ...string) *family {
	return &family{name, help, kind, prometheus.NewDesc(name, help, labels, nil)}
}

type labelSet []*dto.LabelPair

func label(name, value string) *dto.LabelPair { return &dto.LabelPair{Name: &name, Value: &value} }

// A scrape is one reading of all metrics, in the client library's data model.
// /metrics encodes it as it is, which spares a registry's checking and sorting
// of every series: most of the cost, with thousands of resources.
type scrape map[*family][]*dto.Metric

func (s scrape) add(f *family, labels labelSet, value float64) {
	metric := &dto.Metric{Label: labels}
	if f.kind == dto.MetricType_COUNTER {
		metric.Counter = &dto.Counter{Value: &value}
	} else {
		metric.Gauge = &dto.Gauge{Value: &value}
	}
	s[f] = append(s[f], metric)
}

func (s scrape) addSummary(f *family, labels labelSet, count uint64, sum float64) {
	s[f] = append(s[f], &dto.Metric{Label: labels, Summary: &dto.Summary{SampleCount: &count, SampleSum: &sum}})
}

func (s scrape) addHistogram(f *family, times core.Histogram) {
	var count uint64
	var buckets []*dto.Bucket
	for i, n := range times.Counts {
		if count += uint64(n); i < len(times.Bounds) { // the encoder adds the bucket +Inf
			buckets = append(buckets, &dto.Bucket{UpperBound: new(times.Bounds[i].Seconds()), CumulativeCount: new(count)})
		}
	}
	s[f] = append(s[f], &dto.Metric{Histogram: &dto.Histogram{SampleCount: &count, SampleSum: new(times.Sum.Seconds()), Bucket: buckets}})
}

func (h *Handler) gather() ([]*dto.MetricFamily, error) {
	s := h.scrape()
	var gathered []*dto.MetricFamily
	for _, f := range families {
		if len(s[f]) > 0 {
			gathered = append(gathered, &dto.MetricFamily{Name: &f.name, Help: &f.help, Type: &f.kind, Metric: s[f]})
		}
	}
	more, err := h.more.Gather()
	return append(gathered, more...), err
}

// Collector returns the metrics of /metrics for a program's own registry. To
// register those of several engines, tell them apart with
// [prometheus.WrapRegistererWith].
func (h *Handler) Collector() prometheus.Collector { return collector{h} }

type collector struct{ handler *Handler }

func (collector) Describe(descs chan<- *prometheus.Desc) {
	for _, f := range families {
		descs <- f.desc
	}
}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	for f, all := range c.handler.scrape() {
		for _, metric := range all {
			metrics <- collected{f.desc, metric}
		}
	}
}

type collected struct {
	desc   *prometheus.Desc
	metric *dto.Metric
}

func (c collected) Desc() *prometheus.Desc { return c.desc }

func (c collected) Write(out *dto.Metric) error {
	out.Label = slices.Clone(c.metric.Label) // a wrapping registerer appends and sorts
	out.Counter, out.Gauge, out.Summary, out.Histogram = c.metric.Counter, c.metric.Gauge, c.metric.Summary, c.metric.Histogram
	return nil
}
