package admin

import (
	"maps"
	"time"

	"github.com/sluice/sluice/admin/internal/traffic"
	"github.com/sluice/sluice/core"
)

// ruleCounters holds the series that count the refusals of shadow rules, quotas and adaptive limits.
//
// A series may sum several rules. That sum falls when one of them is removed,
// which Prometheus would take for a restart, and count the rest again. So a
// series adds up only the growth of the sum.
type ruleCounters map[ruleSeries]*ruleCounter

// A ruleSeries is a metric and the values of its two labels.
type ruleSeries struct {
	family       *family
	label, value string // the label that comes before "resource"
	resource     string
}

type ruleCounter struct {
	total    int64
	lastSum  int64
	lastSeen time.Time
}

// refusalsOf returns the present sums of the shadow rules and the quotas.
func refusalsOf(rules []core.RuleStatus) map[ruleSeries]int64 {
	sums := make(map[ruleSeries]int64)
	for _, r := range rules {
		if r.Mode == core.Shadow {
			sums[ruleSeries{callsShadowed, "kind", string(r.Rule.Kind()), traffic.Name(r.Resource)}] += r.Blocked
		} else if quota, ok := r.Rule.(core.QuotaRule); ok && r.Mode == core.Enforce {
			sums[ruleSeries{quotaBlocked, "quota", traffic.Name(quota.PolicyName()), traffic.Name(r.Resource)}] += r.Blocked
		}
	}
	return sums
}

func (counters ruleCounters) update(sums map[ruleSeries]int64, now time.Time) {
	for series := range sums {
		if counters[series] == nil {
			counters[series] = new(ruleCounter)
		}
		counters[series].lastSeen = now
	}
	for series, c := range counters {
		c.total += max(0, sums[series]-c.lastSum)
		c.lastSum = sums[series]
	}
	maps.DeleteFunc(counters, func(_ ruleSeries, c *ruleCounter) bool { return now.Sub(c.lastSeen) > labelRetention })
}

func (s scrape) addRuleCounters(counters ruleCounters) {
	for series, c := range counters {
		s.add(series.family, labelSet{label(series.label, series.value), label("resource", series.resource)}, float64(c.total))
	}
}
