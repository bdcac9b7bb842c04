package admin

import (
	"maps"
	"time"

	"github.com/sluice/sluice/admin/internal/traffic"
	"github.com/sluice/sluice/core"
)

// ruleCounters holds the series that count the refusals of shadow rules and of quotas.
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

func seriesOf(r core.RuleStatus) (series ruleSeries, ok bool) {
	if r.Mode == core.Shadow {
		return ruleSeries{callsShadowed, "kind", string(r.Rule.Kind()), traffic.Name(r.Resource)}, true
	}
	if quota, ok := r.Rule.(core.QuotaRule); ok && r.Mode == core.Enforce {
		return ruleSeries{quotaBlocked, "quota", traffic.Name(quota.PolicyName()), traffic.Name(r.Resource)}, true
	}
	return ruleSeries{}, false
}

func (counters ruleCounters) update(rules []core.RuleStatus, now time.Time) {
	sums := make(map[ruleSeries]int64)
	for _, r := range rules {
		if series, ok := seriesOf(r); ok {
			if counters[series] == nil {
				counters[series] = new(ruleCounter)
			}
			counters[series].lastSeen = now
			sums[series] += r.Blocked
		}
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
