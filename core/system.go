package core

import "time"

// systemLimits are a system rule's fields, negative where they are off.
type systemLimits struct {
	qps, load, cpu float64
	maxThread      int64
	avgRT          time.Duration
	shedding       Shedding
}

func newSystemLimits(r SystemRule) *systemLimits {
	return &systemLimits{
		qps: pointee(r.QPS), load: pointee(r.Load), cpu: pointee(r.CPU),
		maxThread: pointee(r.MaxThread), avgRT: pointee(r.AvgRT), shedding: r.Shedding,
	}
}

func (c *call) checkSystem(s *step) outcome {
	if !c.inbound {
		return passed
	}
	s.rule.noteMatch()
	limits, h := s.rule.system, c.holds[ofInbound]
	if limits.maxThread >= 0 {
		// As in Java, the new call is not included.
		if result := outcome(h.InFlight(1, whole(float64(limits.maxThread))+1)); result != passed {
			return result
		}
	}
	if limits.avgRT >= 0 {
		average, ok := h.AverageTime()
		if !ok {
			return unsure
		}
		if average > float64(limits.avgRT) {
			return refused
		}
	}
	if result := c.checkHost(limits); result != passed || limits.qps < 0 {
		return result
	}
	return c.limitRate(s, h, float64(whole(limits.qps)), time.Second, s.shadow)
}

func (c *call) checkHost(limits *systemLimits) outcome {
	if limits.load < 0 && limits.cpu < 0 {
		return passed
	}
	host := c.engine.readHost()
	loaded := limits.load >= 0 && host.Load > limits.load
	busy := limits.cpu >= 0 && host.CPU > limits.cpu
	switch {
	case !loaded && !busy:
		return passed
	case limits.shedding == ShedAll, limits.shedding == ShedAsJava && busy:
		return refused
	}
	exact, ok := c.holds[ofInbound].Exact()
	if !ok {
		return unsure
	}
	return verdict(!exact.Backlogged())
}
