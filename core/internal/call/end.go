package call

import (
	"slices"
	"time"

	"github.com/sluice/sluice/core/internal/meter"
)

// An Outcome is how an admitted call ended.
type Outcome uint8

// The outcomes.
const (
	Success Outcome = iota
	Failure
	Inconclusive
)

// Reading the clock is a third of a call's cost. So unless a rule needs every
// response time, a busy resource times only a random sample of its calls.
const (
	timedBeforeSampling = 256 // in a meter's window
	sampleBits          = 4
)

type ending struct {
	Outcome   Outcome
	standsFor int64 // how many calls its response time represents; 0 if it is not timed
	repliedAt int64 // 0 unless it is a stream that has replied
	endedAt   int64 // 0 until the clock is read
}

func (c *Call) startTiming(always bool) {
	c.ending = ending{}
	if always || c.targets[0].holds[0].Passed() <= timedBeforeSampling || !c.Path.RealTime() {
		c.standsFor = 1
	} else if uint64(c.Now)*oddMultiplier>>(64-sampleBits) == 0 {
		c.standsFor = 1 << sampleBits
	}
}

// Replied ends the response time of a call that stays in flight. Only the first time counts.
func (c *Call) Replied() {
	if c.repliedAt == 0 {
		c.repliedAt = c.Path.Now()
	}
}

// Exclude leaves some time out of the call's response time.
func (c *Call) Exclude(d time.Duration) { c.Now += int64(d) }

// Streamed reports whether the call replied before its end.
func (c *Call) Streamed() bool { return c.repliedAt != 0 }

// EndedAt returns when the call ended. It reads the clock only once.
func (c *Call) EndedAt() int64 {
	if c.endedAt == 0 {
		c.endedAt = c.Path.Now()
	}
	return c.endedAt
}

// ResponseTime returns the time from the call's admission to its first reply or its end.
func (c *Call) ResponseTime() time.Duration {
	if c.Streamed() {
		return time.Duration(max(0, c.repliedAt-c.Now))
	}
	return time.Duration(max(0, c.EndedAt()-c.Now))
}

// End counts the end of an admitted call, and tells the steps.
func (c *Call) End(outcome Outcome) {
	c.Outcome, c.exact = outcome, false
	exit := meter.Exit{N: c.N, StandsFor: c.standsFor}
	if outcome == Failure {
		exit.Failed = c.N
	}
	if exit.StandsFor > 0 {
		c.EndedAt() // so that the exit is counted in the right bucket
		exit.Elapsed = int64(c.ResponseTime())
	}
	rules := c.Path.rules.Load()
	for i := range c.own {
		t := &c.targets[i]
		c.lockTarget(t, c.endedAt) // it cannot fail: a meter with a call in flight stays
		for j := range t.held {
			t.holds[j].Exit(&exit)
		}
		t.unlock()
		if rules != c.rules {
			t.plan = t.Resource.planUnder(rules, t.name)
		}
		for _, finisher := range t.plan.finishers {
			finisher.Finish(c, t)
		}
	}
	if c.Inbound {
		c.endInbound(&exit)
	}
	c.release(0)
}

func (c *Call) endInbound(exit *meter.Exit) {
	stream := c.targets[0].plan.Stream
	c.exact = stream > 0 && exit.Elapsed > int64(stream)
	c.hold(&c.inbound, &c.Path.inbound, c.endedAt)
	c.inbound.Exit(exit)
	if c.exact {
		exact, _ := c.inbound.Exact()
		exact.Disregard(exit)
	}
	c.inbound.Unlock()
	if exit.StandsFor > 0 {
		bucket, _ := slices.BinarySearch(ResponseTimeBounds[:], time.Duration(exit.Elapsed))
		c.Path.responseTimes[bucket].Add(exit.StandsFor)
	}
}
