package call

import (
	"cmp"
	"slices"
	"time"
)

// Needs are what a plan's rules need beyond their steps.
type Needs struct {
	Timed        bool          // the response time of every call
	TimedInbound bool          // that of every inbound call
	Stream       time.Duration // if not 0, an inbound call that takes longer has no response time
	Timeout      time.Duration // for calls that Sluice runs itself; 0 is none
	Related      []string      // other resources whose meters the steps read
}

// Add merges another rule's needs into n.
func (n *Needs) Add(other *Needs) {
	n.Timed, n.TimedInbound = n.Timed || other.Timed, n.TimedInbound || other.TimedInbound
	n.Stream, n.Timeout = max(n.Stream, other.Stream), Shortest(n.Timeout, other.Timeout)
	n.Related = append(n.Related, other.Related...)
}

// Shortest returns the shorter of two timeouts, where 0 is none.
func Shortest(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}

// A Plan is the steps of a resource under one version of the rules. It has no state
// of its own, so resources with the same rules can share it.
type Plan struct {
	// What every call reads comes first, and so does the only step of most plans: with
	// thousands of resources, a call's time goes into fetching cache lines.
	version                      uint64
	anonymous                    []boundStep // the steps for a call without an origin
	needs                        *Needs      // nil if there are none
	byCaller, readsWeb, finishes bool
	oneBound                     [1]boundStep
	oneStep                      [1]Step

	steps     []Step
	others    []boundStep // for an origin that no step names
	callers   map[string]*caller
	finishers []Finisher
}

// A boundStep is a step on one of a call's targets.
type boundStep struct {
	*Step
	target, position int32 // in Call.targets, and in Plan.steps
}

// A caller is an origin that some step names.
type caller struct {
	own   []boundStep
	named bool // by an enforced step, so that the steps for other callers leave it out
}

// NewPlan returns a plan of steps, which are in the order of checking.
func NewPlan(version uint64, steps []Step, needs Needs) *Plan {
	p := &Plan{version: version}
	if needs.Timed || needs.TimedInbound || needs.Stream+needs.Timeout > 0 || needs.Related != nil {
		p.needs = new(needs)
		slices.Sort(needs.Related)
		p.needs.Related = slices.Compact(needs.Related)
	}
	p.steps, p.others = append(p.oneStep[:0], steps...), p.oneBound[:0]
	p.byCaller = slices.ContainsFunc(steps, func(s Step) bool { return s.Callers != Anyone })
	if p.byCaller {
		p.callers = make(map[string]*caller)
	}
	for i := range p.steps {
		s := boundStep{Step: &p.steps[i], position: int32(i)}
		if finisher, ok := s.Checker.(Finisher); ok {
			p.finishers, p.finishes = append(p.finishers, finisher), true
		}
		s.selective = s.Inbound || s.Entrance != ""
		p.readsWeb = p.readsWeb || s.Counter == OfWeb
		if s.Callers != NamedCaller {
			p.others = append(p.others, s)
		}
		if p.byCaller && s.Caller != "" {
			p.noteCaller(s)
		}
	}
	if p.anonymous = p.others; p.byCaller {
		p.anonymous = slices.DeleteFunc(slices.Clone(p.others), func(s boundStep) bool { return s.Callers == OtherCallers })
	}
	return p
}

func (p *Plan) noteCaller(s boundStep) {
	c := cmp.Or(p.callers[s.Caller], new(caller))
	p.callers[s.Caller] = c
	c.named = c.named || !s.Shadow // a shadow rule must change no verdict
	if s.Callers == NamedCaller {
		c.own = append(c.own, s)
	}
}

// stepsFor returns the steps for an origin, in the order of checking. It may build them in scratch.
func (p *Plan) stepsFor(origin string, scratch *[]boundStep) []boundStep {
	if origin == "" || !p.byCaller {
		return p.anonymous
	}
	return p.stepsForCaller(p.callers[origin], scratch)
}

func (p *Plan) stepsForCaller(c *caller, scratch *[]boundStep) []boundStep {
	if c == nil {
		return p.others
	}
	steps, own, general := (*scratch)[:0], c.own, p.others
	if c.named {
		general = p.anonymous
	}
	for _, s := range general {
		for ; len(own) > 0 && own[0].position < s.position; own = own[1:] {
			steps = append(steps, own[0])
		}
		steps = append(steps, s)
	}
	steps = append(steps, own...)
	*scratch = steps
	return steps
}

// names reports whether a step spells out the name of a resource's origin or entrance.
func (p *Plan) names(counter Counter, name string) bool {
	if counter == OfOrigin {
		return p.callers[name] != nil
	}
	for i := range p.steps { // by index: see Step.matched
		if p.steps[i].Entrance == name {
			return true
		}
	}
	return name == WebEntrance && p.readsWeb
}
