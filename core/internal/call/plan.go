package call

import (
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
	version   uint64
	steps     []Step
	finishers []Finisher
	Needs
	readsWeb bool

	// byCaller is set if some steps are for one caller. It has the positions of those,
	// and general has the positions of all others.
	byCaller map[string][]int32
	general  []int32
	named    map[string]bool // the callers that OtherCallers leaves out
}

// NewPlan returns a plan of steps, which are in the order of checking.
func NewPlan(version uint64, steps []Step, needs Needs) *Plan {
	p := &Plan{version: version, steps: slices.Clone(steps), Needs: needs}
	slices.Sort(p.Related)
	p.Related = slices.Compact(p.Related)
	for i := range steps {
		s := &steps[i]
		if finisher, ok := s.Checker.(Finisher); ok {
			p.finishers = append(p.finishers, finisher)
		}
		p.readsWeb = p.readsWeb || s.Counter == OfWeb
	}
	if slices.ContainsFunc(steps, func(s Step) bool { return s.Callers != Anyone }) {
		p.indexCallers()
	}
	return p
}

func (p *Plan) indexCallers() {
	p.byCaller, p.named = make(map[string][]int32), make(map[string]bool)
	for i := range p.steps {
		s := &p.steps[i]
		if s.Callers == NamedCaller {
			p.byCaller[s.Caller] = append(p.byCaller[s.Caller], int32(i))
		} else {
			p.general = append(p.general, int32(i))
		}
		// A shadow rule must change no verdict, so it does not lift its caller out of "other".
		if s.Caller != "" && !s.Shadow {
			p.named[s.Caller] = true
		}
	}
}

// appendSteps appends the steps for a call's origin, in the order of checking.
func (p *Plan) appendSteps(steps []boundStep, t *Target, origin string) []boundStep {
	if p.byCaller == nil {
		for i := range p.steps {
			steps = append(steps, boundStep{&p.steps[i], t})
		}
		return steps
	}
	general, own := p.general, p.byCaller[origin]
	isOther := origin != "" && !p.named[origin]
	for len(general)+len(own) > 0 {
		next := &general
		if len(general) == 0 || len(own) > 0 && own[0] < general[0] {
			next = &own
		}
		if s := &p.steps[(*next)[0]]; s.Callers != OtherCallers || isOther {
			steps = append(steps, boundStep{s, t})
		}
		*next = (*next)[1:]
	}
	return steps
}

// names reports whether a step spells out the name of a resource's origin or entrance.
func (p *Plan) names(counter Counter, name string) bool {
	if counter == OfOrigin {
		return p.byCaller[name] != nil
	}
	return name == WebEntrance && p.readsWeb || slices.ContainsFunc(p.steps, func(s Step) bool { return s.Entrance == name })
}
