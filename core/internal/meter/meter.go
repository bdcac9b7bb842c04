// Package meter counts a stream of calls exactly, without making cores share a
// cache line while the stream is far from any limit.
//
// A meter is usually gathered: it counts in its home cell, under one lock, and
// every reading is exact. When callers collide on that lock and there is room
// to spare, it spreads: each core gets a cell of its own with a share of the
// room, and knows the total only between a floor and a ceiling. A question that
// those bounds cannot settle gets no sure answer; the caller then asks again
// under [Hold.LockExact], which gathers the meter.
//
// A meter's window is the current half second and the one before it. Times are
// nanoseconds since the Unix epoch.
package meter

import (
	"math"
	"sync"
	"sync/atomic"
	"time"
)

// BucketSpan is the length of each of the two halves of a meter's window.
const BucketSpan = int64(500 * time.Millisecond)

// Unlimited is a limit that is never reached, yet can be added to without overflow.
const Unlimited = math.MaxInt64 / 4

// Causes is the most causes by which refusals can be told apart.
const Causes = 11

const closed = math.MinInt64 // the until of a cell that takes no counts

// Counts are the admitted calls of a meter since it was made.
type Counts struct {
	Passed, Completed, Failed int64 // by weight
	InFlight                  int64
	Timed, Elapsed            int64 // exits and the sum of their times, both scaled up if sampled
	Joined                    int64 // of Passed, the calls that were first of all to another resource
}

// Refusals are the refused calls of a meter, by weight.
type Refusals struct {
	ByCause [Causes]int64
	Joined  int64
}

// A Meter counts calls. Make one with [Meter.Init], and do not copy it.
type Meter struct {
	spread atomic.Pointer[[]sharedCell] // nil while gathered
	home   cell

	// These change only while the meter is gathered and home is locked, so any
	// hold may read them.
	end     int64    // of the current bucket
	marks   [4]int64 // Counts.Passed at the start of the current bucket and the three before
	retired bool

	needsExact bool  // someone has needed an exact reading in this bucket
	lastLimit  int64 // the tightest rate limit of the bucket before
	timing     *timing
	cells      *[]sharedCell // kept from the last spread
}

// A cell is a lock and the counts that it guards. The home cell has the meter's
// totals, and any other has what was counted in it since the meter spread.
type cell struct {
	mu        sync.Mutex
	until     int64  // when the meter must be settled again
	share     *share // nil at home
	base      int64  // added to Counts.Passed, it gives the passes in the window
	crowdedAt int64  // when a caller last had to wait for home; else 0
	// The tightest limits that the cell was compared with in this bucket.
	rateLimit, flightLimit int64

	Counts
	fastest  int64
	refusals *Refusals // nil until there is one
}

// Init prepares an empty meter.
func (m *Meter) Init() {
	m.home.until = closed
	m.home.startBucket()
}

func (c *cell) startBucket() { c.rateLimit, c.flightLimit, c.fastest = Unlimited, Unlimited, Unlimited }

// settleLocked gathers the meter, and moves it on to the bucket of now.
func (m *Meter) settleLocked(now int64) {
	if m.spread.Load() != nil {
		m.gatherLocked()
	}
	if now >= m.end {
		end := now - now%BucketSpan + BucketSpan
		m.lastLimit, m.needsExact = m.home.rateLimit, false
		for range min((end-m.end)/BucketSpan, int64(len(m.marks))) {
			m.marks = [...]int64{m.home.Passed, m.marks[0], m.marks[1], m.marks[2]}
			if m.timing != nil {
				m.timing.advance(&m.home)
			}
			m.home.startBucket()
		}
		m.end = end
	}
	m.home.until, m.home.base = m.end, -m.marks[1]
}

// absorb adds what another cell has counted.
func (c *cell) absorb(other *cell) {
	c.Passed += other.Passed
	c.Completed += other.Completed
	c.Failed += other.Failed
	c.InFlight += other.InFlight
	c.Timed += other.Timed
	c.Elapsed += other.Elapsed
	c.Joined += other.Joined
	c.fastest = min(c.fastest, other.fastest)
	c.rateLimit, c.flightLimit = min(c.rateLimit, other.rateLimit), min(c.flightLimit, other.flightLimit)
	if other.refusals != nil {
		own := c.refused()
		for cause, n := range other.refusals.ByCause {
			own.ByCause[cause] += n
		}
		own.Joined += other.refusals.Joined
	}
}

func (c *cell) refused() *Refusals {
	if c.refusals == nil {
		c.refusals = new(Refusals)
	}
	return c.refusals
}

// calls returns the weight of all the calls that the cell has counted.
func (c *cell) calls() int64 {
	n := c.Passed
	if c.refusals != nil {
		for _, refused := range c.refusals.ByCause {
			n += refused
		}
	}
	return n
}
