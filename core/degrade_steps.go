package core

import (
	"cmp"
	"math"
	"time"

	"github.com/sluice/sluice/core/internal/breaker"
	"github.com/sluice/sluice/core/internal/call"
	"github.com/sluice/sluice/core/internal/table"
	"github.com/sluice/sluice/core/internal/window"
)

func (r DegradeRule) compile(c *compiler) error {
	buckets := int64(r.StatBuckets)
	if r.StatInterval.Milliseconds()%buckets != 0 {
		buckets = 1
	}
	s := &breakerStep{rule: r, config: breaker.Config{
		Trips: r.trips, MinCalls: int64(r.MinRequests), Window: window.Shape{Span: int64(r.StatInterval) / buckets, Buckets: buckets},
		OpenFor: int64(r.OpenFor), Probes: r.Probes, ProbeTimeout: int64(r.OpenFor),
		Untimed: c.path.RealTime() && r.Grade != SlowRatio,
	}}
	if r.Grade == SlowRatio {
		s.config.ProbeTimeout = max(s.config.ProbeTimeout, whole(r.Count*float64(time.Millisecond)))
		s.slowMillis, c.rule.needs.Timed = whole(math.Floor(r.Count+0.5)), true
	}
	if r.Mode == Enforce {
		c.rule.needs.Timeout = r.Timeout
	}
	if r.Regex {
		// A busy breaker with 1,000 buckets takes the memory of 125 with one.
		s.each = newStore(c, true, max(1, c.room/int(1+buckets/8)), s.weigh)
	} else {
		s.only = keepState(c, cmp.Or(replacedState[circuit](c), &circuit{resource: r.Resource}))
	}
	c.add(call.Step{Checker: s})
	return nil
}

// A circuit is the breaker of one rule on one resource.
type circuit struct {
	breaker.Breaker
	resource string
}

// A breakerStep is the step of a circuit breaker.
type breakerStep struct {
	only   *circuit        // for a rule that names its resource
	each   store[*circuit] // for a pattern, by the resource's hash
	config breaker.Config

	rule       DegradeRule
	slowMillis int64
}

func (s *breakerStep) Check(c *call.Call, t *call.Target, _ *call.Step) call.Answer {
	b, answer := s.only, call.Answer{}
	if b == nil {
		b, answer = s.find(c, t)
	}
	if b == nil || b.State() == breaker.Closed {
		return answer
	}
	return s.tryProbe(c, b)
}

// Forecast refuses only while the breaker is open. A half-open one may close at any moment.
func (s *breakerStep) Forecast(c *call.Call, t *call.Target, _ *call.Step) call.Answer {
	b, answer := s.only, call.Answer{}
	if b == nil {
		b, answer = s.find(c, t)
	}
	if b == nil || b.State() != breaker.Open {
		return answer
	}
	return s.tryProbe(c, b)
}

// find returns a resource's breaker under a pattern, or else nil and the check's answer.
func (s *breakerStep) find(c *call.Call, t *call.Target) (*circuit, call.Answer) {
	shard := s.each.table.Shard(t.Resource.Hash)
	if !c.Lock(&shard.Mutex) {
		return nil, contended
	}
	if found := shard.Find(t.Resource.Hash); found != nil {
		return *found, call.Answer{}
	}
	return nil, call.Answer{}
}

// tryProbe decides on a call to a breaker that was not closed a moment ago.
func (s *breakerStep) tryProbe(c *call.Call, b *circuit) call.Answer {
	if until := b.OpenUntil(&s.config); c.Now < until && b.State() == breaker.Open {
		return call.Refusal(until - c.Now)
	}
	if !c.Lock(&b.Mutex) {
		return contended
	}
	switch wait := b.NextProbeLocked(&s.config) - c.Now; {
	case b.State() == breaker.Closed:
	case wait <= 0:
		c.Claim(&probe{step: s, circuit: b}, call.Claim{})
	case b.State() == breaker.HalfOpen:
		return call.Refusal(min(wait, inFlightWait)) // the probe may close it at any moment
	default:
		return call.Refusal(wait)
	}
	return call.Answer{}
}

// Finish counts a call's end in a closed breaker.
func (s *breakerStep) Finish(c *call.Call, t *call.Target) {
	b := s.only
	if b == nil {
		s.each.update(t.Resource.Hash, c.Now, func(found **circuit) {
			if *found == nil {
				*found = &circuit{resource: t.Resource.Name}
			}
			b = *found
		})
	}
	if bad, conclusive := s.judge(c); conclusive && (bad || !b.CountUntimed(&s.config)) {
		s.note(c, b, b.Count(&s.config, c.EndedAt(), bad))
	}
}

// judge reports whether a call was bad, and whether it shows anything at all. One
// that was already slow when it was abandoned does.
func (s *breakerStep) judge(c *call.Call) (bad, conclusive bool) {
	if s.rule.Grade == SlowRatio {
		bad = c.ResponseTime().Milliseconds() > s.slowMillis
	} else {
		bad = c.Outcome == call.Failure
	}
	return bad, bad || c.Outcome != call.Inconclusive
}

func (s *breakerStep) note(c *call.Call, b *circuit, change breaker.Change) {
	if change != (breaker.Change{}) {
		args := argumentsOf(c)
		args.changes = append(args.changes, BreakerChange{b.resource, s.rule, BreakerState(change.From), BreakerState(change.To)})
	}
}

// weigh puts open breakers first, then those that have counted bad calls.
func (s *breakerStep) weigh(_ uint64, found **circuit, now int64) table.Weight {
	b := *found
	switch {
	case b.State() != breaker.Closed && now < b.OpenUntil(&s.config):
		return table.Full
	case b.State() != breaker.Closed:
		return table.Spent(3, 4)
	case !b.Mutex.TryLock(): // it is in use
		return table.Pinned
	}
	defer b.Mutex.Unlock()
	bad, total := b.CountsLocked(&s.config, now)
	if bad == 0 && total > 0 {
		return table.Live
	}
	return table.Spent(float64(bad), 2*float64(total))
}

// A probe is a call's role as the trial of one breaker.
type probe struct {
	step    *breakerStep
	circuit *circuit
	round   breaker.Round
}

func (p *probe) Settle(c *call.Call, claim call.Claim, admitted bool) {
	if admitted {
		var change breaker.Change
		p.round, change = p.circuit.StartProbeLocked(c.Now)
		p.step.note(c, p.circuit, change)
		c.Keep(p, claim)
	}
}

func (p *probe) Release(c *call.Call, _ call.Claim) {
	if bad, conclusive := p.step.judge(c); conclusive {
		p.step.note(c, p.circuit, p.circuit.EndProbe(&p.step.config, p.round, c.EndedAt(), bad))
	} else {
		p.step.note(c, p.circuit, p.circuit.DropProbe(p.round))
	}
}
