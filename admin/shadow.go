package admin

import (
	"maps"
	"time"

	"github.com/sluice/sluice/admin/internal/traffic"
	"github.com/sluice/sluice/core"
)

// shadowCounts holds the series of sluice_shadow_blocked_total.
//
// A series sums the shadow rules of one kind and resource. That sum falls when
// one of the rules is removed, which Prometheus would take for a restart, and
// count the rest again. So a series adds up only the growth of the sum.
type shadowCounts map[shadowKey]*shadowCount

type shadowKey struct {
	kind     core.Kind
	resource string
}

type shadowCount struct {
	labels   labelSet
	total    int64
	lastSum  int64
	lastSeen time.Time
}

func (counts shadowCounts) update(rules []core.RuleStatus, now time.Time) {
	sums := make(map[shadowKey]int64)
	for _, r := range rules {
		if r.Mode != core.Shadow {
			continue
		}
		key := shadowKey{r.Rule.Kind(), traffic.Name(r.Resource)}
		if counts[key] == nil {
			counts[key] = &shadowCount{labels: labelSet{label("kind", string(key.kind)), label("resource", key.resource)}}
		}
		counts[key].lastSeen = now
		sums[key] += r.Blocked
	}
	for key, count := range counts {
		count.total += max(0, sums[key]-count.lastSum)
		count.lastSum = sums[key]
	}
	maps.DeleteFunc(counts, func(_ shadowKey, count *shadowCount) bool { return now.Sub(count.lastSeen) > labelRetention })
}
