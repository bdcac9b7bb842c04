package core

import (
	"cmp"
	"maps"
	"slices"
	"sync"
)

// A RuleStatus is one loaded rule and how it has fared. An edit keeps Matched, and
// Blocked too unless it changes the mode.
type RuleStatus struct {
	Rule     Rule   // with its defaults filled in
	Resource string // the name or pattern that it is for; empty for a system rule
	Mode     Mode
	Sources  []string // all that publish it
	Matched  bool     // it has applied to a call
	Blocked  int64    // calls that it refused, or as a shadow rule would have
	Unshared string   // why a rule that asks to be shared is enforced locally, if it is
	Idle     string   // why it cannot apply here, if that is known; see [Engine.ReportIdle]
}

func (r *rule) status() RuleStatus {
	return RuleStatus{
		Rule: r.spec, Resource: r.resource, Mode: r.mode,
		Matched: r.matched.Load(), Blocked: r.blocks.total.Value(), Unshared: r.unshared,
	}
}

// Rules returns the loaded rules, by source and then by kind. A rule that is
// published more than once appears once.
func (e *Engine) Rules() []RuleStatus {
	e.mu.Lock()
	all, sources := e.rules.Load().all, e.sources
	e.mu.Unlock()

	statuses := make([]RuleStatus, len(all))
	place := make(map[*rule]*RuleStatus, len(all))
	for i, r := range all {
		statuses[i] = r.status()
		statuses[i].Idle = e.idleReports.reason(r)
		place[r] = &statuses[i]
	}
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		for _, r := range sources[name] {
			if status := place[r]; !slices.Contains(status.Sources, name) {
				status.Sources = append(status.Sources, name)
			}
		}
	}
	return statuses
}

// ReportIdle has why asked about each rule. If the calls that its owner makes can never meet
// the rule, why gives the reason, and otherwise "". A rule for which every such function gives a
// reason is logged when it is loaded, and has the first in [RuleStatus.Idle].
func (e *Engine) ReportIdle(why func(Rule) (reason string)) {
	e.idleReports.mu.Lock()
	e.idleReports.reporters = append(e.idleReports.reporters, why)
	e.idleReports.mu.Unlock()
	e.logIdleRules()
}

type idleReports struct {
	mu        sync.Mutex
	reporters []func(Rule) string
}

func (i *idleReports) reason(r *rule) (reason string) {
	// A rule that has applied is not idle. But an authority rule applies also where
	// no call has an origin, and then does not do what it says.
	if r.mode == Off || r.matched.Load() && r.spec.Kind() != KindAuthority {
		return ""
	}
	if r.spec.Kind() == KindEnvoy {
		return envoyIsIdle
	}
	i.mu.Lock()
	reporters := i.reporters
	i.mu.Unlock()
	for _, why := range reporters {
		own := why(r.spec)
		if own == "" {
			return ""
		}
		reason = cmp.Or(reason, own)
	}
	return reason
}

// logIdleRules warns of each idle rule once.
func (e *Engine) logIdleRules() {
	idle := 0
	for _, r := range e.rules.Load().all {
		if reason := e.idleReports.reason(r); reason != "" && !r.loggedIdle.Swap(true) {
			if idle++; idle <= linesPerSecond {
				e.logger.Warn("a rule cannot apply here", "kind", r.spec.Kind(), "rule", r.spec.String(), "reason", reason)
			}
		}
	}
	if idle > linesPerSecond {
		e.logger.Warn("more rules cannot apply here; the status lists them", "rules", idle-linesPerSecond)
	}
}
