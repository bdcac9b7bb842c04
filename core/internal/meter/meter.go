// Package meter counts a stream of calls exactly, without making cores share a
// cache line while the stream is far from any limit.
//
// A meter is usually gathered: it counts in its home cell, under its own lock, and
// every reading is exact. When it is busy and there is room to spare, it spreads: each
// [Lane] gets a cell of its own with a share of the room, and knows the total only between
// a floor and a ceiling. The lane's lock guards its cells in all spread meters, so a call
// that meets only busy meters takes one lock, which no other core wants. A question that the
// bounds cannot settle gets no sure answer; the caller then gathers the meter and asks again.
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
	spread atomic.Pointer[spread] // nil while gathered
	mu     sync.Mutex

	// The rest changes only while the meter is gathered and locked, so any hold may read it.
	holds        int32 // in this bucket, since the last try to spread
	retired      bool
	needsExact   bool // someone has needed an exact reading in this bucket
	shouldSpread bool // it has been locked often enough that spreading would pay

	home      cell
	end       int64    // of the current bucket
	marks     [4]int64 // Counts.Passed at the start of the current bucket and the three before
	lastLimit int64    // the tightest rate limit of the bucket before
	timing    *timing
}

// A cell is counts. The home cell has the meter's totals, and any other has what was
// counted in it since the meter spread.
type cell struct {
	share *share // nil at home
	base  int64  // added to Counts.Passed, it gives the passes in the window
	// The tightest limits that the cell was compared with in this bucket.
	rateLimit, flightLimit int64

	Counts
	fastest  int64
	refusals *Refusals // nil until there is one
}

// Init prepares an empty meter.
func (m *Meter) Init() { m.home.startBucket() }

func (c *cell) startBucket() { c.rateLimit, c.flightLimit, c.fastest = Unlimited, Unlimited, Unlimited }

// advanceLocked moves a gathered meter on to the bucket of now, which is a later one.
func (m *Meter) advanceLocked(now int64) {
	end := now - now%BucketSpan + BucketSpan
	m.lastLimit, m.needsExact, m.holds = m.home.rateLimit, false, 0
	for range min((end-m.end)/BucketSpan, int64(len(m.marks))) {
		m.marks = [...]int64{m.home.Passed, m.marks[0], m.marks[1], m.marks[2]}
		if m.timing != nil {
			m.timing.advance(&m.home)
		}
		m.home.startBucket()
	}
	m.end, m.home.base = end, -m.marks[1]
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
