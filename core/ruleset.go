package core

import (
	"cmp"
	"slices"

	"github.com/puzpuzpuz/xsync/v4"

	"github.com/sluice/sluice/core/internal/call"
	"github.com/sluice/sluice/core/internal/pathmatch"
)

// maxSharedPlans bounds the plans that a ruleset keeps for the names that match its patterns.
const maxSharedPlans = 4096

// A ruleset is one version of all the rules in force, indexed by resource. It makes
// the plans for the call path.
type ruleset struct {
	version uint64
	all     []*rule // those that are off too

	named      map[string][]*rule
	related    map[string][]*rule // by the resource whose calls they measure
	patterns   pathmatch.Index[*rule]
	everywhere []*rule
	groups     groupIndex
	readsHost  bool

	sharedPlans *xsync.Map[uint64, *call.Plan] // by a hash of their rules
}

func newRuleset(version uint64, all []*rule) *ruleset {
	set := &ruleset{
		version: version, all: all, named: make(map[string][]*rule, len(all)), related: make(map[string][]*rule),
		sharedPlans: xsync.NewMap[uint64, *call.Plan](),
	}
	for i, r := range all {
		switch {
		case r.mode == Off:
		case r.group != nil:
			set.groups.add(r)
		case r.everywhere:
			set.everywhere = append(set.everywhere, r)
		case r.pattern != nil:
			set.patterns.Add(r.pattern, r)
		case set.named[r.resource] == nil:
			set.named[r.resource] = all[i : i+1 : i+1] // spares most resources an allocation
		default:
			set.named[r.resource] = append(set.named[r.resource], r)
		}
		for _, name := range r.needs.Related {
			set.related[name] = append(set.related[name], r)
		}
		set.readsHost = set.readsHost || r.readsHost
	}
	return set
}

// Names reports whether a rule spells out a resource's name.
func (set *ruleset) Names(resource string) bool {
	return set.named[resource] != nil || set.related[resource] != nil
}

// Plan returns the plan of a resource. Those that no rule names share their plans.
func (set *ruleset) Plan(resource string) *call.Plan {
	var room [8]*rule
	rules := append(append(room[:0], set.everywhere...), set.named[resource]...)
	rules = set.patterns.AppendMatches(rules, resource)
	if set.Names(resource) {
		return set.newPlan(rules, set.related[resource])
	}
	var key uint64
	for _, r := range rules {
		key = call.Combine(key, r.identity)
	}
	plan, ok := set.sharedPlans.Load(key)
	if !ok {
		if plan = set.newPlan(rules, nil); set.sharedPlans.Size() < maxSharedPlans {
			set.sharedPlans.Store(key, plan)
		}
	}
	return plan
}

// newPlan orders rules by kind, then exact names before patterns, then as the kind asks.
func (set *ruleset) newPlan(rules, related []*rule) *call.Plan {
	exactFirst := func(r *rule) int {
		if r.regex {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(rules, func(a, b *rule) int {
		return cmp.Or(cmp.Compare(a.cause, b.cause), cmp.Compare(exactFirst(a), exactFirst(b)), cmp.Compare(a.order, b.order))
	})
	var (
		room  [4]call.Step
		steps = room[:0]
		needs call.Needs
	)
	for _, r := range rules {
		steps = append(steps, r.firstSteps...)
	}
	for _, r := range rules {
		steps = append(steps, r.steps...)
		needs.Add(&r.needs)
	}
	for _, r := range related {
		steps = append(steps, r.relatedSteps...)
	}
	return call.NewPlan(set.version, steps, needs)
}
