package core

import (
	"time"

	"github.com/sluice/sluice/core/internal/call"
	"github.com/sluice/sluice/core/internal/meter"
	"github.com/sluice/sluice/core/internal/pace"
	"github.com/sluice/sluice/core/internal/table"
)

func (r FlowRule) compile(c *compiler) error {
	step := r.newStep()
	c.addPriorities(r.Priorities.list())
	if r.Throttle {
		c.addThrottle(&r, step)
	}
	if r.RetryBudget > 0 && r.Mode != Shadow {
		c.addRetryBudget(&r, step)
	}
	plain := r.Memory == (MemoryLimit{}) && !r.readsAnother(c.rule)
	switch {
	case c.rule.budget != nil:
		shared := &sharedStep{budget: c.rule.budget, inFlight: r.Grade == InFlight}
		if limit, _ := r.sharedLimit(); limit.PerValue {
			shared.picker = originPicker{}
		}
		step.Checker = shared
	case r.Adaptive && r.Count >= 1:
		c.addAdaptive(&r, step)
		if r.Count >= NoCeiling || r.Mode == Shadow {
			return nil
		}
		step.Checker, step.Limit = ceilingStep{}, whole(r.Count)
	case plain && r.Grade == InFlight:
		step.Checker, step.Limit = inFlightStep{}, whole(r.Count)
	case plain && !r.queues() && !r.warmsUp() && !r.needsWindow(c.rule):
		step.Checker, step.Limit = rateStep{}, whole(r.Count)
	default:
		step.Checker = newFlowStep(c, r, step)
	}
	c.add(step)
	return nil
}

// newStep returns a step that applies to the rule's calls, and reads the rule's meter.
func (r FlowRule) newStep() call.Step {
	// As in Java, a rule for "other" or "default" names a caller of that name too.
	step := call.Step{Caller: call.Clip(r.LimitApp), Callers: call.NamedCaller}
	switch r.LimitApp {
	case AllCallers:
		step.Callers = call.Anyone
	case OtherCallers:
		step.Callers = call.OtherCallers
	}
	switch {
	case r.Strategy == Chain && isWebEntrance(r.RefResource):
		step.Counter, step.Entrance = call.OfWeb, r.RefResource
	case r.Strategy == Chain:
		step.Counter, step.Entrance = call.OfEntrance, call.Clip(r.RefResource)
	case r.Strategy == Direct && r.LimitApp != AllCallers:
		step.Counter = call.OfOrigin
	}
	return step
}

// isWebEntrance knows the names that Java's web adapters give all their requests.
func isWebEntrance(name string) bool {
	return name == call.WebEntrance || name == "sentinel_web_servlet_context" || name == "sentinel_spring_webflux_context"
}

// readsAnother reports whether the rule measures a resource other than the one called.
func (r FlowRule) readsAnother(compiled *rule) bool {
	return r.Strategy == Related && (compiled.regex || r.RefResource != r.Resource)
}

// needsWindow reports whether a meter's window will not do for the rule.
func (r FlowRule) needsWindow(compiled *rule) bool {
	return r.Grade == Rate && !r.queues() &&
		(r.StatInterval != time.Second || fractional(r.fullCount()) || r.Mode == Shadow && !r.readsAnother(compiled))
}

// A rateStep compares a meter's rate with a fixed limit, as most rules do.
type rateStep struct{}

func (rateStep) Check(c *call.Call, t *call.Target, s *call.Step) call.Answer {
	return checkMeter(c, t.Meter(s.Counter), s.Limit)
}

func (r rateStep) Forecast(c *call.Call, t *call.Target, s *call.Step) call.Answer {
	return r.Check(c, t, s)
}

// An inFlightStep compares a meter's calls in flight with a fixed limit.
type inFlightStep struct{}

func (inFlightStep) Check(c *call.Call, t *call.Target, s *call.Step) call.Answer {
	return checkInFlight(t.Meter(s.Counter), c.N, s.Limit)
}

// An originPicker picks the caller, so that a shared rule for "other" counts each apart.
type originPicker struct{}

func (originPicker) pick(c *call.Call) ([]Value, uint64) {
	return argumentsOf(c).derive(Value{kind: StringValue, text: c.Origin}), 0
}

// A flowStep is any flow rule whose limit moves, or that has state of its own.
type flowStep struct {
	engine  *Engine
	rule    FlowRule
	full    float64 // the limit when nothing lowers it
	related uint64  // the hash of the resource that it measures, if that is another

	warmUp  *pace.WarmUp
	queues  *queues
	windows *windows
	counted bool // a countingStep fills the windows
}

func newFlowStep(c *compiler, r FlowRule, step call.Step) *flowStep {
	s := &flowStep{engine: c.Engine, rule: r, full: r.fullCount()}
	c.rule.readsHost = r.Memory != MemoryLimit{}
	another := r.readsAnother(c.rule)
	if another {
		s.related, c.rule.needs.Related = c.path.Hash(r.RefResource), []string{r.RefResource}
	}
	if r.warmsUp() {
		s.warmUp = keepState(c, pace.NewWarmUp(s.full/r.StatInterval.Seconds(), r.WarmUpPeriod, r.ColdFactor))
		if old := replacedState[pace.WarmUp](c); old != nil {
			s.warmUp.TakeOver(old)
		}
	}
	if r.queues() {
		s.queues = newQueues(c, false, 0, int64(r.MaxQueueingTime), func(uint64, *pace.Queue, int64) table.Weight { return table.Pinned })
	}
	if !r.needsWindow(c.rule) {
		return s
	}
	s.windows = newWindows(c, r.Regex || r.LimitApp == OtherCallers, s.full, r.StatInterval)
	// LimitApp may pick the calls that are checked, while the window counts everybody's.
	s.counted = another || r.Mode != Shadow && r.Strategy != Direct && r.LimitApp != AllCallers
	counting := call.Step{Checker: countingStep{s}, Counter: step.Counter, Entrance: step.Entrance}
	if another {
		c.rule.relatedSteps = append(c.rule.relatedSteps, c.own(counting))
	} else if s.counted {
		c.add(counting)
	}
	return s
}

func (s *flowStep) Check(c *call.Call, t *call.Target, step *call.Step) call.Answer {
	h := t.Meter(step.Counter)
	if s.related != 0 {
		if h = c.Related(s.related); h == nil {
			return call.Answer{}
		}
	}
	count := s.count(c, h)
	switch {
	case count == 0:
		return exceeded(0, 0, c.N, 0)
	case s.rule.Grade == InFlight:
		return checkInFlight(h, c.N, whole(count))
	case s.queues != nil && c.N == 0:
		return call.Answer{}
	case s.queues != nil:
		place := queuePlace{cost: s.spacing(c.N, count), count: count}
		argumentsOf(c).place = place
		return s.queues.check(c, place)
	case s.windows == nil:
		return checkMeter(c, h, whole(count))
	case s.counted:
		return s.windows.check(c, s.windowKey(c, t, step), max(1, whole(count)), h)
	default:
		return s.windows.spend(c, s.windowKey(c, t, step), max(1, whole(count)), h)
	}
}

// Forecast answers only for a fixed rate. Any other limit may have room again at any moment.
func (s *flowStep) Forecast(c *call.Call, t *call.Target, step *call.Step) call.Answer {
	if s.rule.Grade == InFlight || s.queues != nil || s.warmUp != nil || s.rule.Memory != (MemoryLimit{}) {
		return skipped
	}
	return s.Check(c, t, step)
}

// Reserve waits in the rule's queue.
func (s *flowStep) Reserve(c *call.Call, _ *call.Target, _ *call.Step) call.Answer {
	return s.queues.wait(c, argumentsOf(c).place)
}

// count returns the limit in force, which memory use or a cold resource may have lowered.
func (s *flowStep) count(c *call.Call, h *meter.Hold) float64 {
	count := s.full
	if s.rule.Memory != (MemoryLimit{}) {
		count = s.rule.Memory.countAt(s.engine.readHost().Memory)
	}
	if s.warmUp != nil {
		warm := max(1, s.warmUp.Rate(c.Now, h.PrevSecond())*s.rule.StatInterval.Seconds())
		if count == s.full || warm < count {
			count = warm
		}
	}
	return count
}

func (s *flowStep) spacing(n int64, count float64) int64 {
	if s.warmUp != nil {
		return pace.RoundedSpacing(n, count, s.rule.StatInterval)
	}
	return pace.SteadySpacing(n, count, s.rule.StatInterval)
}

func (s *flowStep) windowKey(c *call.Call, t *call.Target, step *call.Step) uint64 {
	switch {
	case s.related != 0:
		return s.related
	case step.Counter == call.OfOrigin:
		return call.Combine(t.Resource.Hash, c.Path.Hash(c.Origin))
	default:
		return t.Resource.Hash
	}
}

// A countingStep counts calls in a flow rule's window, and refuses none.
type countingStep struct{ flow *flowStep }

func (s countingStep) Check(c *call.Call, t *call.Target, step *call.Step) call.Answer {
	answer := s.flow.windows.spend(c, s.flow.windowKey(c, t, step), meter.Unlimited, t.Meter(step.Counter))
	if answer.Verdict == call.Pass {
		return skipped
	}
	return answer
}

// countAt returns the limit at a resident size, which is negative if unknown.
func (m MemoryLimit) countAt(bytes int64) float64 {
	used := float64(bytes-m.LowWaterMark) / float64(m.HighWaterMark-m.LowWaterMark)
	return float64(m.LowUsageCount) - min(max(used, 0), 1)*float64(m.LowUsageCount-m.HighUsageCount)
}
