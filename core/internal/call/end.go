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
	Outcome      Outcome
	sampleWeight int64 // how many calls its response time represents; 0 if it is not timed
	repliedAt    int64 // 0 unless it is a stream that has replied
	endedAt      int64 // 0 until the clock is read
}

func (c *Call) startTiming() {
	c.ending = ending{}
	if c.timed || c.targets[0].Meter(OfResource).Passed() <= timedBeforeSampling || !c.Path.RealTime() {
		c.sampleWeight = 1
	} else if uint64(c.Now)*oddMultiplier>>(64-sampleBits) == 0 {
		c.sampleWeight = 1 << sampleBits
	}
}

// Replied ends the response time of a call that stays in flight. Only the first time counts.
func (c *Call) Replied() {
	if c.repliedAt == 0 {
		c.repliedAt = c.Path.Now()
	}
}

// Exclude leaves some of the time so far out of the call's response time. Steps go on
// reading Now, so that must never lie in the future.
func (c *Call) Exclude(d time.Duration) {
	if !c.Streamed() {
		c.Now += max(0, min(int64(d), c.Path.Now()-c.Now))
	}
}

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

// A Ticket lets many goroutines refer to a call that ends only once. It is reused along with
// the call, so it stands for one call only together with a serial number.
type Ticket struct {
	lane   *meter.Lane // guards serial
	serial uint64
	call   *Call
}

// Ticket returns the call's ticket and serial number. They are known from Begin on.
func (c *Call) Ticket() (*Ticket, uint64) { return c.ticket, c.ticket.serial }

// Visit runs f on an admitted call, unless that has ended. It holds a lock meanwhile.
func (t *Ticket) Visit(serial uint64, f func(*Call)) {
	if t == nil {
		return
	}
	t.lane.Lock()
	defer t.lane.Unlock()
	if t.serial == serial {
		f(t.call)
	}
}

// End counts the end of an admitted call and tells the steps, unless it has ended before.
func (t *Ticket) End(serial uint64, outcome Outcome) {
	if t == nil {
		return
	}
	t.lane.Lock()
	if t.serial != serial {
		t.lane.Unlock()
		return
	}
	t.serial++
	t.call.end(outcome)
}

// end is called with the lane locked.
func (c *Call) end(outcome Outcome) {
	c.Outcome, c.exact = outcome, false
	exit := meter.Exit{N: c.N, SampleWeight: c.sampleWeight}
	if outcome == Failure {
		exit.Failed = c.N
	}
	if exit.SampleWeight > 0 {
		c.EndedAt() // so that the exit is counted in the right bucket
		exit.Elapsed = int64(c.ResponseTime())
		c.exact = c.Inbound && c.stream > 0 && exit.Elapsed > int64(c.stream)
	}
	if obstacle := c.meters.Lock(c.ticket.lane, c.endedAt, c.exact); obstacle != nil || c.defaultWasSplit() {
		c.relock(obstacle, c.endedAt)
	}
	c.meters.Exit(exit)
	if c.exact { // it is a stream
		exact, _ := c.InboundMeter().Exact()
		exact.Disregard(exit)
	}
	c.unlock()

	if c.Inbound && exit.SampleWeight > 0 {
		bucket, _ := slices.BinarySearch(ResponseTimeBounds[:], time.Duration(exit.Elapsed))
		c.Path.responseTimes[bucket].Add(exit.SampleWeight)
	}
	rules := c.Path.rules.Load()
	for i := range c.own {
		t := &c.targets[i]
		if rules != c.rules {
			t.plan = t.Resource.planUnder(rules, t.name)
		}
		if t.plan.finishes {
			for _, finisher := range t.plan.finishers {
				finisher.Finish(c, t)
			}
		}
	}
	if len(c.kept) > 0 {
		c.release(0)
	}
	c.Args.Ended()
}
