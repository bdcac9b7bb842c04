package core

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/core/internal/meter"
)

// Stats are counts since the engine first saw a name. They start again if the
// name is forgotten, which happens only to idle names that no rule spells out.
// A call counts as its weight, except in InFlight and Timed.
type Stats struct {
	Passed    int64
	Completed int64 // failed ones too
	Failed    int64
	InFlight  int64

	// ResponseTime is the sum over Timed calls, so their ratio is the mean. Above
	// some 500 calls a second both are estimates, from one call in 16.
	ResponseTime time.Duration
	Timed        int64

	blocked [meter.Causes]int64
}

func statsOf(m *meter.Meter) Stats {
	t := m.Totals()
	return Stats{t.Passed, t.Completed, t.Failed, t.InFlight, time.Duration(t.Elapsed), t.Timed, t.Blocked}
}

// Blocked returns the number of calls refused.
func (s Stats) Blocked() (n int64) {
	for _, blocked := range s.blocked {
		n += blocked
	}
	return n
}

// BlockedByKind yields the calls refused by each kind that has refused any.
func (s Stats) BlockedByKind() iter.Seq2[Kind, int64] {
	return func(yield func(Kind, int64) bool) {
		for by, n := range s.blocked {
			if n > 0 && !yield(cause(by).kind(), n) {
				return
			}
		}
	}
}

// InboundStats returns the counts of all inbound calls together.
func (e *Engine) InboundStats() Stats { return statsOf(e.inbound) }

// Resources yields each resource that the engine remembers, in no particular order.
func (e *Engine) Resources() iter.Seq2[string, Stats] {
	return func(yield func(string, Stats) bool) {
		for res := range e.resources.All() {
			if !yield(res.name, statsOf(&res.meter)) {
				return
			}
		}
	}
}

// A Route is a resource as reached through one entrance.
type Route struct{ Entrance, Resource string }

// Routes yields the counts of each resource for each entrance that it was called
// through, [DefaultEntrance] included, in no particular order.
func (e *Engine) Routes() iter.Seq2[Route, Stats] {
	return func(yield func(Route, Stats) bool) {
		for res := range e.resources.All() {
			h := res.meter.Lock(0)
			unnamed := cmp.Or(res.unnamed, &res.meter)
			h.Unlock()
			if stats := statsOf(unnamed); stats != (Stats{}) && !yield(Route{DefaultEntrance, res.name}, stats) {
				return
			}
		}
		for b := range e.branches.All() {
			if b.counter == ofEntrance && !yield(Route{b.name, b.resource}, statsOf(&b.meter)) {
				return
			}
		}
	}
}

// A RuleStatus is one loaded rule and how it has fared.
type RuleStatus struct {
	Rule     Rule   // with its defaults filled in
	Resource string // the name or pattern that it is for; empty for a system rule
	Mode     Mode
	Sources  []string // all that publish it
	Matched  bool     // it has applied to a call
	Blocked  int64    // calls that it refused, or as a shadow rule would have
	Unshared string   // why a rule in cluster mode is enforced locally, if it is
}

// Rules returns the loaded rules, by source and then by kind. A rule that is
// published more than once appears once.
func (e *Engine) Rules() []RuleStatus {
	e.mu.Lock()
	all, sources := e.rules.Load().all, maps.Clone(e.sources)
	e.mu.Unlock()

	statuses := make([]RuleStatus, len(all))
	place := make(map[*rule]*RuleStatus, len(all))
	for i, r := range all {
		statuses[i] = RuleStatus{
			Rule: r.spec, Resource: r.resource, Mode: r.mode,
			Matched: r.matched.Load(), Blocked: r.blocked.Value(), Unshared: r.unshared,
		}
		place[r] = &statuses[i]
	}
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		for _, ofKind := range sources[name] {
			for _, r := range ofKind {
				if status := place[r]; !slices.Contains(status.Sources, name) {
					status.Sources = append(status.Sources, name)
				}
			}
		}
	}
	return statuses
}

// A BreakerStatus is the state of one rule's circuit breaker on one resource.
type BreakerStatus struct {
	Resource string
	Rule     DegradeRule
	State    BreakerState
	RetryAt  time.Time // when an open breaker lets a probe through
}

// Breakers yields the circuit breakers of the resources that have had calls, in
// no particular order.
func (e *Engine) Breakers() iter.Seq[BreakerStatus] {
	return func(yield func(BreakerStatus) bool) {
		for res := range e.resources.All() {
			for _, s := range res.currentPlan().breakers {
				status := BreakerStatus{Resource: res.name, Rule: *s.rule.degrade, State: BreakerState(s.breaker.State())}
				if status.State == BreakerOpen {
					status.RetryAt = time.Unix(0, s.breaker.RetryAt())
				}
				if !yield(status) {
					return
				}
			}
		}
	}
}

// ClusterHealth returns the health of the engine's cluster, if it has one.
func (e *Engine) ClusterHealth() (health ClusterHealth, ok bool) {
	if e.cluster == nil {
		return ClusterHealth{}, false
	}
	return e.cluster.Health(), true
}
