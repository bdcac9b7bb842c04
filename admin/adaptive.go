package admin

import (
	"cmp"
	"slices"
	"time"

	"github.com/sluice/sluice/admin/internal/traffic"
	"github.com/sluice/sluice/core"
)

const (
	maxAdaptiveLimits = 1000        // in a status; a pattern makes one for each name
	allInbound        = "(inbound)" // the resource label of a system rule's limit
)

// An AdaptiveLimit is the present state of a limit that the engine adjusts to the load.
type AdaptiveLimit struct {
	Resource string `json:"resource,omitempty"` // none under a system rule
	Origin   string `json:"origin,omitempty"`
	Rule     string `json:"rule"`

	Limit    int64 `json:"limit"` // on calls in flight
	InFlight int64 `json:"inFlight"`
	Waiting  int64 `json:"waiting"`
	Limiting bool  `json:"limiting"`           // the service is overloaded, and Limit holds it at what it can serve
	Estimate bool  `json:"estimate,omitempty"` // the rule is a shadow, which cannot lower the load to test its figures

	UnloadedMillis float64    `json:"unloadedMillis,omitempty"` // the mean latency of calls that meet no backlog
	Refused        ByPriority `json:"refused"`
}

// ByPriority counts calls by their [core.Priority].
type ByPriority struct {
	Critical int64 `json:"critical"`
	Normal   int64 `json:"normal"`
	Low      int64 `json:"low"`
	Bulk     int64 `json:"bulk"`
}

func (s *Status) addAdaptiveLimits(engine *core.Engine) {
	limits := slices.SortedFunc(engine.AdaptiveLimits(), func(a, b core.AdaptiveStatus) int {
		return cmp.Or(cmp.Compare(oneIf(b.Limiting), oneIf(a.Limiting)), cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.Origin, b.Origin))
	})
	for _, l := range limits[:min(len(limits), maxAdaptiveLimits)] {
		s.Adaptive = append(s.Adaptive, AdaptiveLimit{
			Resource: traffic.Name(l.Resource), Origin: traffic.Name(l.Origin), Rule: l.Rule.String(),
			Limit: l.Limit, InFlight: l.InFlight, Waiting: l.Waiting, Limiting: l.Limiting, Estimate: l.Estimate,
			UnloadedMillis: float64(l.UnloadedLatency) / float64(time.Millisecond),
			Refused: ByPriority{
				l.Refused(core.PriorityCritical), l.Refused(core.PriorityNormal), l.Refused(core.PriorityLow), l.Refused(core.PriorityBulk),
			},
		})
	}
}

// addAdaptiveLimits adds the gauges of the adaptive limits, and puts their refusals
// in counted. Callers get no label, so the limits of one resource are summed.
func (s scrape) addAdaptiveLimits(engine *core.Engine, labelOf func(resource string) string, counted map[ruleSeries]int64) {
	type series struct{ mode, resource string }
	sums := make(map[series]core.AdaptiveStatus)
	for l := range engine.AdaptiveLimits() {
		key := series{modeNames[core.Enforce], allInbound}
		if l.Resource != "" {
			key.resource = labelOf(l.Resource)
		}
		if l.Estimate {
			key.mode = modeNames[core.Shadow]
		}
		sum := sums[key]
		sum.Limit += l.Limit
		sum.Waiting += l.Waiting
		sum.Limiting = sum.Limiting || l.Limiting
		sum.UnloadedLatency = max(sum.UnloadedLatency, l.UnloadedLatency)
		sums[key] = sum
		for p := core.PriorityCritical; p <= core.PriorityBulk && !l.Estimate; p++ {
			counted[ruleSeries{adaptiveBlocked, "priority", p.String(), key.resource}] += l.Refused(p)
		}
	}
	for key, sum := range sums {
		labels := labelSet{label("mode", key.mode), label("resource", key.resource)}
		s.add(adaptiveLimit, labels, float64(sum.Limit))
		s.add(adaptiveWaiting, labels, float64(sum.Waiting))
		s.add(adaptiveLimiting, labels, oneIf(sum.Limiting))
		if sum.UnloadedLatency > 0 {
			s.add(adaptiveLatency, labels, sum.UnloadedLatency.Seconds())
		}
	}
}
