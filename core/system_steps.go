package core

import (
	"math"
	"time"

	"github.com/sluice/sluice/core/internal/call"
	"github.com/sluice/sluice/core/internal/meter"
)

// systemLimits are a system rule's fields, negative where they are off.
type systemLimits struct {
	qps, load, cpu float64
	maxThread      int64
	avgRT          time.Duration
	shedding       Shedding
	adaptive       bool
}

func (r SystemRule) limits() systemLimits {
	return systemLimits{
		qps: limitOf(r.QPS), load: limitOf(r.Load), cpu: limitOf(r.CPU),
		maxThread: limitOf(r.MaxThread), avgRT: limitOf(r.AvgRT), shedding: r.Shedding, adaptive: r.Adaptive,
	}
}

// limitOf returns the limit that p points to, or -1 for none.
func limitOf[T ~int64 | ~float64](p *T) T {
	if p == nil || *p < 0 {
		return -1
	}
	return *p
}

func (r SystemRule) compile(c *compiler) error {
	s := &systemStep{systemLimits: r.limits(), engine: c.Engine}
	s.readsHost = s.load >= 0 || s.cpu >= 0
	c.rule.readsHost = s.readsHost
	c.rule.needs.TimedInbound = s.avgRT >= 0 || s.load >= 0 || s.shedding == ShedBacklog
	if s.avgRT >= 0 {
		// A call this long is a stream or a download. Its end says nothing about how
		// fast the service answers now, and alone it would lift the average for every route.
		c.rule.needs.Stream = max(time.Minute, min(s.avgRT, maxDuration/10)*10)
	}
	if r.Mode == Shadow && s.qps >= 0 {
		s.windows = newWindows(c, false, math.Floor(s.qps), time.Second)
	}
	if s.systemLimits != (SystemRule{Adaptive: true}).limits() {
		c.add(call.Step{Checker: s, Inbound: true, Limit: whole(s.qps)})
	}
	if r.Adaptive {
		c.addAdaptive(&FlowRule{Count: NoCeiling, MaxQueueingTime: defaultAdaptiveWait}, call.Step{Inbound: true})
	}
	return nil
}

// A systemStep checks the meter of all inbound calls, and the host.
type systemStep struct {
	systemLimits
	engine    *Engine
	readsHost bool
	windows   *windows // for the rate of a shadow rule
}

// overloaded is the refusal for a reading that is too high. Readings change each second.
var overloaded = call.Refusal(int64(time.Second))

func (s *systemStep) Check(c *call.Call, _ *call.Target, step *call.Step) (answer call.Answer) {
	h := c.InboundMeter()
	if s.maxThread >= 0 {
		// As in Java, the new call is not included.
		if answer = checkInFlight(h, 1, whole(float64(s.maxThread))+1); answer.Verdict != call.Pass {
			return answer
		}
	}
	if s.avgRT >= 0 {
		if average, sure := h.AverageTime(); !sure {
			return unsure
		} else if average > float64(s.avgRT) {
			return overloaded
		}
	}
	if s.readsHost {
		if answer := s.checkHost(h); answer.Verdict != call.Pass {
			return answer
		}
	}
	switch {
	case s.qps < 0:
		return answer
	case s.windows != nil:
		return s.windows.spend(c, 0, step.Limit, h)
	default:
		return checkMeter(c, h, step.Limit)
	}
}

func (s *systemStep) checkHost(h *meter.Hold) call.Answer {
	host := s.engine.readHost()
	loaded := s.load >= 0 && host.Load > s.load
	busy := s.cpu >= 0 && host.CPU > s.cpu
	switch {
	case !loaded && !busy:
		return call.Answer{}
	case s.shedding == ShedAll, s.shedding == ShedAsJava && busy:
		return overloaded
	}
	switch exact, ok := h.Exact(); {
	case !ok:
		return unsure
	case exact.Backlogged():
		return overloaded
	default:
		return call.Answer{}
	}
}
