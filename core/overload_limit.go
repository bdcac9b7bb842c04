package core

import (
	"context"
	"iter"
	"time"

	"github.com/sluice/sluice/core/internal/adaptive"
	"github.com/sluice/sluice/core/internal/call"
	"github.com/sluice/sluice/core/internal/table"
)

// An adaptiveStep admits a call if its adaptive limit has a slot, or gets one in time.
type adaptiveStep struct {
	limits           perSubject[adaptiveLimit]
	ceiling, maxWait int64
	shadow           bool
}

// addAdaptive adds the steps of an adaptive limit. The step says which calls it applies to.
func (c *compiler) addAdaptive(r *FlowRule, step call.Step) {
	s := &adaptiveStep{newPerSubject(c, r, (*adaptiveLimit).weigh), whole(r.Count), int64(r.MaxQueueingTime), c.rule.mode == Shadow}
	c.rule.needs.Timed = !step.Inbound
	c.rule.needs.TimedInbound = c.rule.needs.TimedInbound || step.Inbound
	step.Checker = s
	if s.shadow {
		measuring := step
		measuring.Checker = measuringStep{s}
		c.add(measuring)
	}
	c.add(step)
}

// shed is the refusal of a call under overload. Nobody can know when that will end.
var shed = call.Refusal(inFlightWait)

func (s *adaptiveStep) Check(c *call.Call, t *call.Target, _ *call.Step) call.Answer {
	limit := s.limits.of(c, t)
	if !c.Lock(&limit.Mutex) {
		return contended
	}
	limit.ObserveOnly(s.shadow)
	switch room := limit.HasRoom(c.Now, s.ceiling); {
	case room && s.shadow:
	case room, !s.shadow && s.maxWait <= int64(NoWait) && limit.Lenient():
		c.Claim(limit, call.Claim{})
	case s.shadow || s.maxWait <= int64(NoWait):
		limit.NoteRefusal(c.Level)
		return shed
	default:
		argumentsOf(c).overload.waits = true
		return call.Answer{Verdict: call.Ask}
	}
	return call.Answer{}
}

// Reserve waits for a slot.
func (s *adaptiveStep) Reserve(c *call.Call, t *call.Target, _ *call.Step) call.Answer {
	limit := s.limits.of(c, t)
	ctx, wake := context.WithCancel(c.Context)
	defer wake()
	waiter := &adaptive.Waiter{Level: c.Level, Wake: wake}

	limit.Mutex.Lock()
	limit.Join(waiter)
	// Most of the time before its deadline is left for the call's work.
	wait := min(limit.MaxWait(c.Level, c.Now, s.maxWait), waitBudget(c)/2)
	limit.Mutex.Unlock()
	if ctx.Err() == nil {
		_ = c.Path.Sleep(ctx, time.Duration(wait)) // the waiter's state says how it went
	}

	limit.Mutex.Lock()
	defer limit.Mutex.Unlock()
	if limit.Leave(waiter); waiter.State == adaptive.Served {
		limit.hold(c, waiter.Slot)
	}
	switch {
	case c.Context.Err() != nil:
		return ended
	case waiter.State != adaptive.Served:
		limit.NoteRefusal(c.Level)
		return shed
	default:
		return call.Answer{}
	}
}

// A measuringStep gives every call a slot of a shadow rule's limit. Those that
// the rule would have refused run too, and add to the load.
type measuringStep struct{ step *adaptiveStep }

func (s measuringStep) Check(c *call.Call, t *call.Target, _ *call.Step) call.Answer {
	limit := s.step.limits.of(c, t)
	if !c.Lock(&limit.Mutex) {
		return contended
	}
	c.Claim(limit, call.Claim{})
	return skipped
}

// A ceilingStep holds an adaptive rule's Count as any limit on calls in flight does. Unlike
// the adaptive limit, it counts streams and hung calls too.
type ceilingStep struct{}

func (ceilingStep) Check(c *call.Call, t *call.Target, s *call.Step) call.Answer {
	if argumentsOf(c).overload.waits {
		return skipped // it is checked after the wait
	}
	return checkInFlight(t.Meter(s.Counter), c.N, s.Limit)
}

// An adaptiveLimit is the limiter of one rule on one resource.
type adaptiveLimit struct{ adaptive.Limiter }

type heldSlot struct {
	limit *adaptiveLimit // nil once the slot is given back
	slot  adaptive.Slot
}

func (l *adaptiveLimit) Settle(c *call.Call, _ call.Claim, admitted bool) {
	if admitted {
		l.hold(c, l.Take())
	}
}

// worthYielding is the latency from which a yield costs next to nothing.
const worthYielding = 100 * time.Microsecond

// hold notes that the call has a slot. The limit's Mutex must be held.
//
// It also has Enter yield the processor. When CPU is what runs out, calls queue in Go's
// scheduler before they reach the engine, and then run one after another: few are ever in
// flight, and each is quick. A yield puts that queue inside the call, where the limit sees it.
func (l *adaptiveLimit) hold(c *call.Call, slot adaptive.Slot) {
	notes := &argumentsOf(c).overload
	c.Keep(l, call.Claim{A: int64(len(notes.slots))})
	notes.slots = append(notes.slots, heldSlot{l, slot})
	if latency := l.Latency(); (latency == 0 || latency >= worthYielding) && c.Path.RealTime() {
		notes.yield = true
	}
}

func (l *adaptiveLimit) Release(c *call.Call, claim call.Claim) {
	ending := adaptive.Failed
	switch {
	case c.Outcome == call.Success:
		ending = adaptive.Succeeded
	case timedOut(c), c.Outcome == call.Inconclusive && c.Context.Err() != nil:
		ending = adaptive.TimedOut
	}
	argumentsOf(c).overload.slots[claim.A].release(c, ending)
}

// replied gives back a stream's slots. How long it stays open says nothing about load.
func (n *overloadNotes) replied(c *call.Call) {
	for i := range n.slots {
		n.slots[i].release(c, adaptive.Succeeded)
	}
}

func (h *heldSlot) release(c *call.Call, ending adaptive.Ending) {
	limit := h.limit
	if h.limit = nil; limit == nil {
		return
	}
	var latency time.Duration
	if c.Admitted() {
		latency = c.ResponseTime()
	}
	limit.Mutex.Lock()
	defer limit.Mutex.Unlock()
	if c.Admitted() {
		limit.Finish(h.slot, c.Now+int64(latency), latency, ending)
	} else {
		limit.Return(h.slot)
	}
}

// weigh keeps the limits that are in use, and then those that have met an overload.
func (l *adaptiveLimit) weigh(int64) table.Weight {
	if !l.Mutex.TryLock() {
		return table.Pinned
	}
	defer l.Mutex.Unlock()
	switch status := l.Status(); {
	case status.InFlight+status.Waiting > 0:
		return table.Pinned
	case status.Overloaded:
		return table.Full
	case status.Unloaded > 0:
		return table.Live
	default:
		return table.Expired
	}
}

// An AdaptiveStatus is the state of one adaptive limit.
type AdaptiveStatus struct {
	Resource string // empty under a system rule
	Origin   string // only under a rule for OtherCallers
	Rule     Rule

	Limit             int64 // on calls in flight, at this moment
	InFlight, Waiting int64 // InFlight leaves out streams that have replied, and hung calls
	// Limiting says that the service is overloaded and Limit is held at what it can
	// serve. Otherwise Limit is several times what the traffic needs.
	Limiting bool
	// UnloadedLatency is the mean latency of calls that meet no backlog; 0 until known.
	UnloadedLatency time.Duration
	// Estimate marks a shadow rule's figures: it cannot lower the load to test them.
	Estimate bool

	refused [adaptive.Levels]int64
}

// Refused returns how many calls of a priority the limit has refused.
func (s AdaptiveStatus) Refused(p Priority) int64 { return s.refused[p.level()] }

// AdaptiveLimits yields the adaptive limits that have had calls, in no particular order.
func (e *Engine) AdaptiveLimits() iter.Seq[AdaptiveStatus] {
	return func(yield func(AdaptiveStatus) bool) {
		for _, r := range e.rules.Load().all {
			for i := range r.steps {
				if s, ok := r.steps[i].Checker.(*adaptiveStep); ok && r.matched.Load() && !s.statuses(r.spec, yield) {
					return
				}
			}
		}
	}
}

func (s *adaptiveStep) statuses(rule Rule, yield func(AdaptiveStatus) bool) bool {
	for subject := range s.limits.all() {
		subject.state.Mutex.Lock()
		status := subject.state.Status()
		subject.state.Mutex.Unlock()
		if !yield(AdaptiveStatus{
			Resource: subject.resource, Origin: subject.origin, Rule: rule,
			Limit: min(status.Limit, s.ceiling), InFlight: status.InFlight, Waiting: status.Waiting, Limiting: status.Overloaded,
			UnloadedLatency: status.Unloaded, Estimate: s.shadow, refused: status.Refused,
		}) {
			return false
		}
	}
	return true
}
