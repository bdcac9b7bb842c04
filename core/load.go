package core

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/sluice/sluice/core/internal/call"
)

// Load replaces the rules of one source, and leaves those of others alone. The
// engine enforces the union. Empty rules remove the source.
//
// The swap is atomic and never holds up a call: each sees the old rules or the new.
// What has been spent stays spent, also under a rule whose numbers were edited: a bucket
// is not refilled, a queue keeps its waiters, and an open breaker stays open.
// On an error nothing changes. Load keeps no part of rules.
func (e *Engine) Load(name string, rules Rules) error {
	if err := rules.Validate(); err != nil {
		return err
	}
	changed, err := e.load(name, &rules)
	if changed {
		e.logIdleRules()
	}
	return err
}

func (e *Engine) load(name string, rules *Rules) (changed bool, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return false, errors.New("the engine is closed")
	}
	added := max(0, rules.Len()-len(e.sources[name])) // an estimate, which spares a large first load much copying
	l := loader{engine: e, rules: make([]*rule, 0, rules.Len()), fresh: make([]*rule, 0, added), found: make(map[uint64]*rule, added)}
	for _, k := range kindsInCheckingOrder {
		k.load(rules, &l)
	}
	if slices.Equal(e.sources[name], l.rules) {
		return false, nil
	}
	if err := e.checkCountersLocked(name, l.rules); err != nil {
		return false, err
	}

	sources := maps.Clone(e.sources)
	if sources[name] = l.rules; len(l.rules) == 0 {
		delete(sources, name)
	}
	all, leaving := e.unionLocked(sources, added)
	replaced, err := e.compileLocked(l.fresh, leaving)
	if err != nil {
		return false, err
	}
	e.sources = sources
	e.publishLocked(newRuleset(e.loads, all))

	if len(l.found) > len(e.known) { // add the smaller map to the larger
		e.known, l.found = l.found, e.known
	}
	maps.Copy(e.known, l.found)
	for _, r := range l.fresh {
		if r.unshared != "" && r.shared.flowID != 0 {
			e.logger.Warn("a cluster rule is enforced by each instance alone",
				"source", name, "resource", r.resource, "flowId", r.shared.flowID, "reason", r.unshared)
		}
	}
	e.retireLocked(leaving, replaced)
	return true, nil
}

var kindsInCheckingOrder = slices.SortedFunc(slices.Values(kinds), func(a, b kind) int { return cmp.Compare(a.cause(), b.cause()) })

// A loader finds the rules of one load among those in force, without touching the engine.
type loader struct {
	engine *Engine
	rules  []*rule          // all of the source's, in order
	fresh  []*rule          // those that are new, and not yet compiled
	found  map[uint64]*rule // the same, by identity
}

func loadList[R spec[R]](l *loader, cause uint8, rules []R) {
	for i := range rules {
		normal := rules[i].normal()
		id := call.Combine(normal.identity(l.engine.path.Seed), uint64(cause))
		r := l.engine.known[id]
		if r == nil {
			r = l.found[id]
		}
		if r == nil {
			r = &rule{header: normal.header(), spec: normal.clone(), identity: id, cause: cause, extras: noExtras}
			l.found[id], l.fresh = r, append(l.fresh, r)
		}
		l.rules = append(l.rules, r)
	}
}

// unionLocked returns the rules of all sources, each once, and the rules in force
// that are not among them.
func (e *Engine) unionLocked(sources map[string][]*rule, added int) (all, leaving []*rule) {
	e.loads++
	all = make([]*rule, 0, len(e.known)+added)
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		for _, r := range sources[name] {
			if r.loadedBy != e.loads {
				r.loadedBy = e.loads
				all = append(all, r)
			}
		}
	}
	for _, r := range e.rules.Load().all {
		if r.loadedBy != e.loads {
			leaving = append(leaving, r)
		}
	}
	return all, leaving
}

// compileLocked compiles new rules. It returns the leaving rules whose state they took over.
func (e *Engine) compileLocked(fresh, leaving []*rule) (replaced map[*rule]bool, err error) {
	predecessors, replaced := e.pairEdits(fresh, leaving)
	blank := new(extras)
	for i, r := range fresh {
		r.extras = blank
		c := compiler{e, r, predecessors[i]}
		if err := c.compile(); err != nil {
			for _, compiled := range fresh[:i+1] {
				compiled.unshare()
			}
			return nil, fmt.Errorf("%s rule on %s: %w", r.spec.Kind(), quote(r.resource), err)
		}
		if reflect.ValueOf(blank).Elem().IsZero() {
			r.extras = noExtras
		} else {
			blank = new(extras)
		}
	}
	return replaced, nil
}

// pairEdits finds for each new rule the leaving one that it is an edit of, if any. Of
// several with the same subject it prefers one with the same period and mode: when "5 a second"
// and "100 an hour" are edited together, each goes on with its own counts.
func (e *Engine) pairEdits(fresh, leaving []*rule) (predecessors []*rule, taken map[*rule]bool) {
	type likeness struct {
		subject uint64
		period  time.Duration
		mode    Mode
	}
	predecessors, taken = make([]*rule, len(fresh)), make(map[*rule]bool)
	for closeness := 2; closeness >= 0 && len(taken) < min(len(fresh), len(leaving)); closeness-- {
		describe := func(r *rule) likeness {
			l := likeness{subject: call.Combine(r.spec.subject(e.path.Seed), uint64(r.cause))}
			if closeness >= 1 {
				l.period = r.period
			}
			if closeness >= 2 {
				l.mode = r.mode
			}
			return l
		}
		candidates := make(map[likeness][]*rule)
		for _, r := range leaving {
			if r.mode != Off && !taken[r] {
				l := describe(r)
				candidates[l] = append(candidates[l], r)
			}
		}
		for i, r := range fresh {
			if l := describe(r); r.mode != Off && predecessors[i] == nil && len(candidates[l]) > 0 {
				predecessors[i], candidates[l] = candidates[l][0], candidates[l][1:]
				taken[predecessors[i]] = true
			}
		}
	}
	return predecessors, taken
}

// publishLocked puts rules in force.
func (e *Engine) publishLocked(set *ruleset) {
	e.sampler.Switch(set.readsHost && e.host == nil, e.logger)
	e.path.SetRules(set.version, set)
	e.rules.Store(set)
}

// retireLocked lets go of the rules that have left. Their tables may be large, and the
// plans of idle resources must not keep those alive.
func (e *Engine) retireLocked(leaving []*rule, replaced map[*rule]bool) {
	orphaned := false
	for _, r := range leaving {
		delete(e.known, r.identity)
		r.unshare()
		orphaned = orphaned || r.pattern != nil || len(r.state) > 0 && !replaced[r]
	}
	if orphaned {
		e.path.DropStalePlans()
	}
}

// checkCountersLocked refuses a rule that would share its counter with a
// different rule of another source.
func (e *Engine) checkCountersLocked(name string, incoming []*rule) error {
	type counter struct {
		cause uint8
		counterName
	}
	claimed := make(map[counter]*rule)
	for _, r := range incoming {
		if r.shared.valid() && r.mode != Off {
			claimed[counter{r.cause, r.shared}] = r
		}
	}
	for other, rules := range e.sources {
		if other == name || len(claimed) == 0 {
			continue
		}
		for _, r := range rules {
			switch rival := claimed[counter{r.cause, r.shared}]; {
			case rival == nil || rival == r || r.mode == Off:
			case r.shared.flowID == 0:
				return fmt.Errorf("%s rule on %q: a different rule from %q counts the same calls over the same period; keep one of them",
					r.spec.Kind(), r.resource, other)
			default:
				return fmt.Errorf("%s rule on %q: flowId %d belongs to a different rule, on %q, from %q; give each rule its own flowId",
					r.spec.Kind(), rival.resource, r.shared.flowID, r.resource, other)
			}
		}
	}
	return nil
}
