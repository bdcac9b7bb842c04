package core

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/internal/breaker"
	"github.com/sluice/sluice/core/internal/pace"
)

// A plan is the checks of one resource, in order.
type plan struct {
	version atomic.Uint64 // of the newest ruleset that it is known to be right for

	// The steps for a call without an origin, with an origin that no flow rule
	// names, and with one that some does. Circuit breakers follow them.
	anonymous, others []*step
	callers           map[string][]*step
	breakers          []*step

	shortcut // of anonymous

	named                  bool // a rule spells out the resource's name
	timesAll, timesInbound bool // some rule needs the response time of each such call

	all       []*step
	entrances map[string]bool // those that chain rules name
	readsWeb  bool            // one of them stands for every HTTP request
	timeout   time.Duration
}

// webEntrance counts HTTP requests, whichever of Java's names a rule uses for them.
const webEntrance = "sentinel_spring_web_context"

// isWebEntrance knows the names that Java's web adapters give all their requests.
func isWebEntrance(name string) bool {
	return name == webEntrance || name == "sentinel_web_servlet_context" || name == "sentinel_spring_webflux_context"
}

// A step is one rule's check on one resource, with the state of that pair.
type step struct {
	rule    *rule
	shadow  bool
	rereads bool // it only compares a count with a limit, so it can be run again
	counter counter
	// The limit of a flow rule that needs only to be compared with the rate of
	// its counter, which is most of them; else -1.
	plainRate int64

	queue   pace.Queue
	warmUp  *pace.WarmUp
	breaker *breaker.Breaker
	refusal *BlockError
	place   int // in plan.all, for merging; only newPlan uses it
}

// newPlan returns the plan for rules, which keep the steps they have in old.
func newPlan(res *resource, rules []*rule, old *plan) *plan {
	kept := make(map[*rule]*step)
	if old != nil && old.ownsState() {
		for _, s := range old.all {
			kept[s.rule] = s
		}
	}
	p := &plan{all: make([]*step, len(rules))}
	for i, r := range rules {
		s := kept[r]
		if s == nil {
			s = newStep(res, r)
		}
		s.place, p.all[i] = i, s
		p.add(s)
		p.named = p.named || r.system == nil && r.pattern == nil
	}
	p.mergeCallers()
	p.shortcut = newShortcut(p.anonymous)
	return p
}

func newStep(res *resource, r *rule) *step {
	s := &step{rule: r, shadow: r.mode == Shadow, plainRate: -1, refusal: &r.refusal}
	switch {
	case r.budget != nil:
	case r.flow != nil:
		s.prepareFlow(res.name)
	case r.degrade != nil:
		s.breaker = newBreaker(r.degrade, res.engine.clock == nil)
		s.refusal = &BlockError{Rule: r.spec, breaker: s.breaker, engine: res.engine}
	case r.hot != nil:
		s.rereads = r.grade == InFlight
	case r.system != nil:
		s.rereads, s.counter = true, ofInbound
	}
	if r.degrade != nil || r.authority != nil || s.plainRate >= 0 && s.counter == ofResource {
		r.noteMatch() // it applies to every call, and the resource has had one
	}
	s.rereads = s.rereads && !s.shadow // a shadow rule reports each call once
	return s
}

func (p *plan) add(s *step) {
	if degrade := s.rule.degrade; degrade != nil {
		p.breakers = append(p.breakers, s)
		p.timesAll = p.timesAll || degrade.Grade == SlowRatio
		if !s.shadow && degrade.Timeout > 0 {
			p.timeout = min(cmp.Or(p.timeout, degrade.Timeout), degrade.Timeout)
		}
		return
	}
	if system := s.rule.system; system != nil {
		p.timesInbound = p.timesInbound || system.avgRT >= 0 || system.load >= 0 || system.shedding == ShedBacklog
	}
	caller := AllCallers
	if flow := s.rule.flow; flow != nil && s.rule.budget == nil {
		caller = flow.LimitApp
		if flow.Strategy == Chain {
			if p.entrances == nil {
				p.entrances = make(map[string]bool)
			}
			p.entrances[flow.RefResource] = true
			if s.counter == ofWeb {
				p.readsWeb, p.entrances[webEntrance] = true, true
			}
		}
	}
	switch caller {
	case AllCallers:
		p.anonymous = append(p.anonymous, s)
		p.others = append(p.others, s)
	case OtherCallers:
		p.others = append(p.others, s)
	default:
		if p.callers == nil {
			p.callers = make(map[string][]*step)
		}
		p.callers[caller] = append(p.callers[caller], s)
	}
}

// mergeCallers adds the general steps to those of each named caller. A shadow
// rule must change no verdict, so it does not lift its caller out of "other".
func (p *plan) mergeCallers() {
	for caller, own := range p.callers {
		general := p.others
		if slices.ContainsFunc(own, func(s *step) bool { return !s.shadow }) {
			general = p.anonymous
		}
		steps := slices.Concat(own, general)
		slices.SortFunc(steps, func(a, b *step) int { return cmp.Compare(a.place, b.place) })
		p.callers[caller] = steps
	}
	if len(p.others) == len(p.anonymous) {
		return
	}
	// As in Java, a rule for "other" or "default" names a caller of that name too.
	if p.callers == nil {
		p.callers = make(map[string][]*step)
	}
	p.callers[OtherCallers] = p.anonymous
	if slices.ContainsFunc(p.anonymous, func(s *step) bool { return s.rule.flow != nil && !s.shadow }) {
		p.callers[AllCallers] = p.anonymous
	}
}

func (p *plan) stepsFor(origin string) []*step {
	if origin == "" {
		return p.anonymous
	}
	if steps, ok := p.callers[origin]; ok {
		return steps
	}
	return p.others
}

// ownsState reports whether the plan belongs to one resource. A plan of system
// rules alone is shared.
func (p *plan) ownsState() bool {
	return slices.ContainsFunc(p.all, func(s *step) bool { return s.rule.system == nil })
}

// bulk weighs the plan's state for the table of resources: about a quarter of its bytes.
func (p *plan) bulk() int {
	bulk := 32 * len(p.all)
	for _, s := range p.breakers {
		bulk += 4 * s.rule.degrade.StatBuckets
	}
	return bulk
}

func (p *plan) has(rules []*rule) bool {
	return slices.EqualFunc(p.all, rules, func(s *step, r *rule) bool { return s.rule == r })
}
