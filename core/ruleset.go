package core

import (
	"cmp"
	"slices"

	"github.com/sluice/sluice/core/internal/pathmatch"
)

// A ruleset is all the rules in force, indexed by resource. Only its bookmarks change.
type ruleset struct {
	version uint64
	all     []*rule // those that are off too

	named     map[string][]*rule // also has a key for each resource that a rule relates to
	patterns  pathmatch.Index[*rule]
	system    []*rule
	groups    groupIndex
	readsHost bool

	bookmarks bookmarks
	unruled   *plan // shared by the resources that have no rule of their own
}

func newRuleset(version uint64, all []*rule) *ruleset {
	set := &ruleset{version: version, all: all, named: make(map[string][]*rule, len(all))}
	for i, r := range all {
		switch {
		case r.mode == Off:
			continue
		case r.group != nil:
			set.groups.add(r)
		case r.system != nil:
			set.system = append(set.system, r)
		case r.pattern != nil:
			set.patterns.Add(r.pattern, r)
		case set.named[r.resource] == nil:
			set.named[r.resource] = all[i : i+1 : i+1] // spares most resources an allocation
		default:
			set.named[r.resource] = append(set.named[r.resource], r)
		}
		if r.flow != nil && r.flow.Strategy == Related && set.named[r.flow.RefResource] == nil {
			set.named[r.flow.RefResource] = nil
		}
		set.readsHost = set.readsHost || r.readsHost()
	}
	set.unruled = newPlan(nil, set.system, nil)
	set.unruled.version.Store(version)
	return set
}

// appendRules appends the rules that fit a resource, in the order of checking.
func (set *ruleset) appendRules(rules []*rule, name string) []*rule {
	rules = append(append(rules, set.system...), set.named[name]...)
	rules = set.patterns.AppendMatches(rules, name)
	slices.SortStableFunc(rules, func(a, b *rule) int { return cmp.Compare(a.order(), b.order()) })
	return rules
}

// order ranks rules by kind, then exact names before patterns, then flow rules
// for some callers before those for all.
func (r *rule) order() int {
	order := int(r.cause) * 4
	if r.pattern != nil {
		order += 2
	}
	if r.flow != nil && r.flow.LimitApp == AllCallers {
		order++
	}
	return order
}
