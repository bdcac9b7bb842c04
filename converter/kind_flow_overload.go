package converter

import (
	"reflect"
	"slices"
	"time"

	"github.com/sluice/sluice/core"
)

// The keys with which a flow rule deals with overload.
var (
	adaptive = declare("adaptive", "Adaptive", flag{}, overloadKey, "finds the limit on calls in flight from their latency")

	callerPriority = relate(newShape(core.CallerPriority{},
		declare(limitApp.name, limitApp.to, text{}, required, `a caller's name, "other" or "default"`),
		declare("priority", "Priority", codes{
			priority(core.PriorityCritical, "refused last"), priority(core.PriorityNormal, "the default"),
			priority(core.PriorityLow, "refused before normal"), priority(core.PriorityBulk, "refused first"),
		}, required, "the priority of that caller's calls")))

	overloadFields = []field{
		adaptive,
		declare("priorities", "Priorities", list{shape: callerPriority}, overloadKey, "callers, and the priorities of their calls"),
		declare("throttle", "Throttle", flag{}, overloadKey, "refuses some outbound calls while their server is overloaded"),
		declare("retryBudget", "RetryBudget", number{}, overloadKey, "the retries allowed for each outbound call, such as 0.1"),
	}
)

const overloadKey = extension | lenient | additive

func priority(p core.Priority, meaning string) code {
	return choice(p, meaning).as(quoteJSON(p.String()))
}

// withoutCeiling returns a shape in which count and grade may be left out. It is
// only for bundles: Java, which can't read those, takes a missing count as 0.
func withoutCeiling(s *shape) *shape {
	defaults := flowDefaults
	defaults.Grade, defaults.Count = core.InFlight, core.NoCeiling
	relaxed := newShape(defaults, s.fields...).then(s.finish)
	relaxed.field(count.key).traits &^= required
	return relaxed
}

// needsNoCeiling reports whether the rule being read has an effect even without a count.
func (d *decoder) needsNoCeiling() bool {
	return d.isOn(adaptive.key) || d.rule.find(count.key) == nil && slices.ContainsFunc(overloadFields, func(f field) bool {
		m := d.rule.find(f.key)
		return m != nil && !d.isIdle(javaFlow, m)
	})
}

// waitMillis is a flow rule's longest wait, in which 0 also stands for [core.NoWait].
type waitMillis struct{ integer }

func (c waitMillis) write(e *encoder, from reflect.Value) (string, error) {
	if time.Duration(from.Int()) == core.NoWait {
		return "0", nil
	}
	return c.integer.write(e, from)
}
