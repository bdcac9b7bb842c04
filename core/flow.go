package core

import (
	"cmp"
	"math"
	"time"

	"github.com/sluice/sluice/core/internal/meter"
	"github.com/sluice/sluice/core/internal/pace"
)

// fullCount is the rule's limit when nothing lowers it.
func (r *FlowRule) fullCount() float64 {
	if r.Memory != (MemoryLimit{}) {
		return float64(r.Memory.LowUsageCount)
	}
	return r.Count
}

func (r *FlowRule) queues() bool {
	return r.Grade == Rate && (r.Behavior == Queue || r.Behavior == WarmUpQueue)
}

// warmsUp is false below a call a second, since only the last second's calls warm a resource.
func (r *FlowRule) warmsUp() bool {
	return r.Grade == Rate && (r.Behavior == WarmUp || r.Behavior == WarmUpQueue) &&
		r.fullCount() >= max(1, r.StatInterval.Seconds())
}

// relatesAway reports whether the rule measures a resource other than its own.
func (r *FlowRule) relatesAway(resource string) bool {
	return r.Strategy == Related && r.RefResource != resource
}

func (s *step) prepareFlow(resource string) {
	r := s.rule.flow
	switch {
	case r.Strategy == Chain && isWebEntrance(r.RefResource):
		s.counter = ofWeb
	case r.Strategy == Chain:
		s.counter = ofEntrance
	case r.Strategy == Direct && r.LimitApp != AllCallers:
		s.counter = ofOrigin
	default:
		s.counter = ofResource
	}
	if r.warmsUp() {
		s.warmUp = pace.NewWarmUp(r.fullCount()/r.StatInterval.Seconds(), r.WarmUpPeriod, r.ColdFactor)
	}
	s.rereads = !r.queues() && !r.relatesAway(resource)
	if s.rereads && !s.shadow && s.warmUp == nil && r.Grade == Rate && r.Strategy == Direct &&
		r.Memory == (MemoryLimit{}) && r.StatInterval == time.Second && !fractional(r.Count) {
		s.plainRate = whole(r.Count)
	}
}

func (c *call) checkFlow(s *step) outcome {
	r := s.rule.flow
	if r.Strategy == Chain && cmp.Or(c.entrance, DefaultEntrance) != r.RefResource && (s.counter != ofWeb || !c.web) {
		return passed
	}
	s.rule.noteMatch()
	var (
		result outcome
		wait   int64
	)
	if r.relatesAway(c.res.name) {
		result, wait = c.limitRelated(s)
	} else {
		result, wait = c.limitFlow(s, c.holdFor(s))
	}
	if result != passed {
		return result
	}
	return c.delay(s, wait)
}

func (c *call) limitRelated(s *step) (result outcome, wait int64) {
	related, ok := c.engine.resources.Find(s.rule.flow.RefResource)
	if !ok {
		return passed, 0
	}
	c.unlock() // two resources may relate to each other
	h := c.lockMeter(&related.meter)
	defer h.Unlock()
	return c.limitFlow(s, h)
}

// limitFlow applies a flow rule to the meter that it reads.
func (c *call) limitFlow(s *step, h meter.Hold) (result outcome, wait int64) {
	r := s.rule.flow
	count := r.Count
	if r.Memory != (MemoryLimit{}) {
		count = r.Memory.countAt(c.engine.readHost().Memory)
	}
	if s.warmUp != nil {
		warm := max(1, s.warmUp.Rate(c.now, h.PrevSecond())*r.StatInterval.Seconds())
		if count == r.fullCount() || warm < count {
			count = warm
		}
	}
	switch {
	case count == 0:
		return refused, 0
	case r.Grade == InFlight:
		return outcome(h.InFlight(c.n, whole(count))), 0
	case !r.queues():
		// A related resource's counter is not swollen by this rule's calls.
		return c.limitRate(s, h, count, r.StatInterval, s.shadow && !r.relatesAway(c.res.name)), 0
	case c.n == 0:
		return passed, 0
	}
	cost := pace.SteadyCost(c.n, count, r.StatInterval)
	if s.warmUp != nil {
		cost = pace.Rounded(float64(c.n) / count * float64(r.StatInterval.Milliseconds()))
	}
	wait, ok := s.queue.Join(c.now, cost, int64(r.MaxQueueingTime), c.patience(s))
	if !ok {
		return turnedAway(wait), 0
	}
	return passed, wait
}

// limitRate refuses a call that would bring a period's passes over count. A
// shadow rule keeps its own window: the meter's also counts the calls that the
// rule would have refused, so it would report too many.
func (c *call) limitRate(s *step, h meter.Hold, count float64, period time.Duration, ownWindow bool) outcome {
	if period == time.Second && !ownWindow && !fractional(count) {
		return outcome(h.Rate(c.n, whole(count)))
	}
	exact, ok := h.Exact()
	if !ok {
		return unsure
	}
	var owner uint64
	if ownWindow {
		owner = s.rule.id
	}
	if fractional(count) {
		period = time.Duration(pace.Spacing(1, count, period))
	}
	w := exact.Window(c.now, int64(period), owner)
	if fractional(count) {
		ok = c.n <= 1 && c.now-w.LastPass() >= int64(period)
	} else {
		ok = w.Passed()+c.n <= whole(count)
	}
	if ok && ownWindow {
		x := c.needExtra()
		x.shadows, c.sure = append(x.shadows, shadowWindow{s, int64(period)}), true
	}
	return verdict(ok)
}

// A shadowWindow is the own window of a shadow rule that would let a call through.
type shadowWindow struct {
	step   *step
	period int64
}

// countAt returns the limit at a resident size, which is negative if unknown.
func (m MemoryLimit) countAt(bytes int64) float64 {
	used := float64(bytes-m.LowWaterMark) / float64(m.HighWaterMark-m.LowWaterMark)
	return float64(m.LowUsageCount) - min(max(used, 0), 1)*float64(m.LowUsageCount-m.HighUsageCount)
}

// fractional reports whether count allows less than one call a period, but some.
func fractional(count float64) bool { return count > 0 && count < 1 }

// whole drops a limit's fraction, and keeps it clear of overflow.
func whole(count float64) int64 { return int64(min(count, math.MaxInt64/8)) }
