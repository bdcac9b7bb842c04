package core

import (
	"math"
	"time"

	"github.com/sluice/sluice/core/internal/breaker"
)

// BreakerState is whether a circuit breaker lets calls through.
type BreakerState uint8

// The states of a circuit breaker.
const (
	BreakerClosed   = BreakerState(breaker.Closed)   // calls pass
	BreakerOpen     = BreakerState(breaker.Open)     // calls are refused
	BreakerHalfOpen = BreakerState(breaker.HalfOpen) // one call at a time probes
)

// String returns "closed", "open" or "half-open".
func (s BreakerState) String() string { return [...]string{"closed", "open", "half-open"}[s] }

// A BreakerChange is a circuit breaker's move from one state to another.
type BreakerChange struct {
	Resource string
	Rule     DegradeRule
	From, To BreakerState
}

// WithBreakerListener has listen called on each change of a circuit breaker, by
// the goroutine whose call caused it and with no lock held. It should be quick,
// and safe for concurrent use. The option may be repeated.
func WithBreakerListener(listen func(BreakerChange)) Option {
	return func(e *Engine) { e.listeners = append(e.listeners, listen) }
}

func newBreaker(r *DegradeRule, realTime bool) *breaker.Breaker {
	config := breaker.Config{
		Trips: r.trips, MinCalls: int64(r.MinRequests), Period: int64(r.StatInterval), Buckets: 1,
		OpenFor: int64(r.OpenFor), Probes: r.Probes, ProbeTimeout: int64(r.OpenFor),
		Untimed: realTime && r.Grade != SlowRatio,
	}
	if r.StatInterval.Milliseconds()%int64(r.StatBuckets) == 0 {
		config.Buckets = r.StatBuckets
	}
	if r.Grade == SlowRatio {
		config.ProbeTimeout = max(config.ProbeTimeout, whole(r.Count*float64(time.Millisecond)))
	}
	return breaker.New(config)
}

func (r *DegradeRule) trips(bad, total int64) bool {
	measure, threshold := float64(bad), r.Count
	if r.Grade == SlowRatio {
		threshold = r.SlowRatioThreshold
	}
	if r.Grade != ErrorCount {
		measure /= float64(total)
	}
	// A ratio cannot be above 1, so there reaching it is enough.
	return measure > threshold || measure == threshold && (r.OpensAtThreshold || r.Grade != ErrorCount && threshold == 1)
}

// A probe is a call's role as the trial of one breaker.
type probe struct {
	step   *step
	id     breaker.Probe
	change breaker.Change
}

// tryBreaker asks a breaker that is not closed.
func (c *call) tryBreaker(s *step) bool {
	id, change, ok := s.breaker.Admit(c.now)
	if id != 0 {
		x := c.needExtra()
		x.probes = append(x.probes, probe{s, id, change})
	}
	return ok
}

func (e *Entry) tellBreaker(s *step, now int64, failed, abandoned bool) {
	bad := failed
	if r := s.rule.degrade; r.Grade == SlowRatio {
		bad = float64(time.Duration(now-e.start).Milliseconds()) > math.Floor(r.Count+0.5)
	}
	var id breaker.Probe
	if e.extra != nil {
		for _, p := range e.extra.probes {
			if p.step == s {
				id = p.id
			}
		}
	}
	var change breaker.Change
	if bad || !abandoned {
		change = s.breaker.Exit(now, bad, id)
	} else if id != 0 {
		change = s.breaker.Withdraw(now, id)
	}
	if change != (breaker.Change{}) {
		e.res.announce(s, change)
	}
}

func (res *resource) announce(s *step, change breaker.Change) {
	if change == (breaker.Change{}) {
		return
	}
	event := BreakerChange{res.name, *s.rule.degrade, BreakerState(change.From), BreakerState(change.To)}
	res.engine.blocks.noteChange(event)
	for _, listen := range res.engine.listeners {
		listen(event)
	}
}
