package core

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// A source holds one publisher's compiled rules by kind, each kind in its order.
type source [7][]*rule

// Load replaces the rules of one source, and leaves those of others alone. The
// engine enforces the union. Empty rules remove the source.
//
// The swap is atomic and never holds up a call: each sees the old rules or the
// new. Counts and calls in flight are kept, and so is the state of every rule
// that did not change. On an error nothing changes.
func (e *Engine) Load(name string, rules Rules) error {
	if err := rules.Validate(); err != nil {
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return errors.New("the engine is closed")
	}

	before := e.sources[name]
	l := loader{engine: e, fresh: make(map[identity]*rule)}
	after := source{
		compileAll(&l, before[0], rules.Authority, authorityIdentity),
		compileAll(&l, before[1], rules.System, systemIdentity),
		compileAll(&l, before[2], rules.GatewayFlow, gatewayIdentity),
		compileAll(&l, before[3], rules.ParamFlow, paramIdentity),
		compileAll(&l, before[4], rules.Flow, flowIdentity),
		compileAll(&l, before[5], rules.Degrade, degradeIdentity),
		compileAll(&l, before[6], rules.APIGroups, groupIdentity),
	}
	if l.err != nil {
		return l.err
	}
	if slices.EqualFunc(before[:], after[:], slices.Equal) {
		return nil
	}
	if err := e.checkFlowIDsLocked(name, after); err != nil {
		return err
	}

	e.sources[name] = after
	if rules.Len() == 0 {
		delete(e.sources, name)
	}
	for id, r := range l.fresh {
		e.known[id] = r
		e.share(r, name)
	}
	e.swapLocked()
	return nil
}

// swapLocked puts the union of the sources in force.
func (e *Engine) swapLocked() {
	old := e.rules.Load()
	version := old.version + 1
	all := make([]*rule, 0, len(e.known))
	for _, name := range slices.Sorted(maps.Keys(e.sources)) {
		for _, ofKind := range e.sources[name] {
			for _, r := range ofKind {
				if r.version != version { // repeats count once
					r.version = version
					all = append(all, r)
				}
			}
		}
	}
	set := newRuleset(version, all)
	e.sampler.Switch(set.readsHost && e.host == nil, e.logger)
	e.rules.Store(set)

	e.retireLocked(old, version)
}

// retireLocked lets go of the rules that have left. Those with a cache of values
// are large, so they are taken out of idle resources' plans at once.
func (e *Engine) retireLocked(old *ruleset, version uint64) {
	replanAll := false
	for _, r := range old.all {
		if r.version == version {
			continue
		}
		delete(e.known, r.identity)
		r.unshare()
		if r.hot == nil {
			continue
		}
		if res, ok := e.resources.Find(r.resource); ok {
			res.currentPlan()
		}
		replanAll = replanAll || r.pattern != nil
	}
	if replanAll {
		for res := range e.resources.All() {
			res.currentPlan()
		}
	}
}

// checkFlowIDsLocked refuses a rule that would share its counter with a
// different rule of another source.
func (e *Engine) checkFlowIDsLocked(name string, incoming source) error {
	type counter struct {
		kind   cause
		flowID int64
	}
	claimed := make(map[counter]*rule)
	for _, ofKind := range incoming {
		for _, r := range ofKind {
			if r.flowID != 0 {
				claimed[counter{r.cause, r.flowID}] = r
			}
		}
	}
	if len(claimed) == 0 {
		return nil
	}
	for other, rules := range e.sources {
		for _, r := range slices.Concat(rules[:]...) {
			if rival := claimed[counter{r.cause, r.flowID}]; other != name && rival != nil && rival != r {
				return fmt.Errorf("%s rule on %q: flowId %d belongs to a different rule, on %q, from %q; give each rule its own flowId",
					r.spec.Kind(), rival.resource, r.flowID, r.resource, other)
			}
		}
	}
	return nil
}

// A loader finds or compiles the rules of one load, without touching the engine.
type loader struct {
	engine *Engine
	fresh  map[identity]*rule
	err    error
}

// compileAll returns the compiled form of each rule, reusing those in force.
// An edit leaves most rules where they were, counted from the start or from the
// end, so those two places are tried before any hashing.
func compileAll[R Rule, I comparable](l *loader, before []*rule, rules []R, identify func(*R) I) []*rule {
	compiled := make([]*rule, len(rules))
next:
	for i := range rules {
		id := identify(&rules[i])
		for _, at := range [...]int{i, i + len(before) - len(rules)} {
			if at >= 0 && at < len(before) {
				if was, ok := before[at].identity.(I); ok && was == id {
					compiled[i] = before[at]
					continue next
				}
			}
		}
		compiled[i] = l.find(id, rules[i])
	}
	return compiled
}

func (l *loader) find(id identity, spec Rule) *rule {
	if r := l.engine.known[id]; r != nil {
		return r
	}
	if r := l.fresh[id]; r != nil {
		return r
	}
	l.engine.lastID++
	r := &rule{id: l.engine.lastID, identity: id}
	if err := r.compile(spec, l.engine.seed); err != nil {
		l.err = errors.Join(l.err, fmt.Errorf("%s rule on %q: %w", spec.Kind(), r.resource, err))
	}
	l.fresh[id] = r
	return r
}

// share gives a new rule in cluster mode its budget, or says why it has none.
func (e *Engine) share(r *rule, source string) {
	switch {
	case r.flowID == 0:
		return
	case r.grade == InFlight:
		r.unshared = "a limit on calls in flight cannot be shared"
	case e.cluster == nil:
		r.unshared = "the engine has no cluster"
	case r.flow != nil:
		r.budget = e.cluster.FlowBudget(*r.flow)
	default:
		spec, _ := r.spec.(ParamFlowRule)
		r.budget = e.cluster.ParamBudget(spec)
	}
	if r.unshared != "" {
		e.logger.Warn("a cluster rule is enforced by each instance alone",
			"source", source, "resource", r.resource, "flowId", r.flowID, "reason", r.unshared)
	}
}
