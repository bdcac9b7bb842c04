// Package meter counts a stream of calls exactly, without making cores share a
// cache line while the stream is far from any limit.
//
// A meter is usually gathered: it counts in its home cell, under one lock, and
// every reading is exact. When callers collide on that lock and there is room
// to spare, it spreads: each core gets a cell of its own with a share of the
// room, and knows the total only between a floor and a ceiling. A question that
// those bounds cannot settle is answered with [Unsure]; the caller then asks
// again under [Meter.LockExact], which gathers the meter.
//
// Times are nanoseconds since the Unix epoch.
package meter

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/internal/window"
)

const (
	bucketSpan = int64(500 * time.Millisecond)
	ringSize   = 4 // reaches back to the start of the previous whole second

	closed    = math.MinInt64     // the until of a cell that takes no counts
	unlimited = math.MaxInt64 / 4 // leaves room to add without overflow
)

// Causes is the number of causes by which refusals are told apart.
const Causes = 7

// Totals are a meter's counts since it was made.
type Totals struct {
	Passed, Completed, Failed int64 // by weight
	InFlight                  int64
	Timed, Elapsed            int64 // exits and the sum of their times, both scaled up if sampled
	Blocked                   [Causes]int64
}

func (t *Totals) add(d *Totals) {
	t.Passed += d.Passed
	t.Completed += d.Completed
	t.Failed += d.Failed
	t.InFlight += d.InFlight
	t.Timed += d.Timed
	t.Elapsed += d.Elapsed
	for cause, n := range d.Blocked {
		t.Blocked[cause] += n
	}
}

type bucket struct {
	passed, completed, elapsed int64
	fastest                    int64 // 0 if no exit was timed
}

// A Meter counts calls. Make one with [Meter.Init], and do not copy it.
type Meter struct {
	spread atomic.Pointer[[]paddedCell] // nil while gathered
	home   cell

	// These change only while the meter is gathered and home is locked, so any
	// hold may read them.
	ring     window.Ring[bucket]
	totals   Totals
	lastPass int64
	windows  []*Window
	retired  bool

	// Guarded by home.mu.
	demand demand
	cells  *[]paddedCell // kept from the last spread
}

// A cell holds what was counted in it since the meter was last settled.
type cell struct {
	mu    sync.Mutex
	until int64 // when it must be settled again

	passes, flight bound
	free           *slot
	crowdedAt      int64 // when a caller last had to wait for home; else 0
	lastPass       int64
	fastest        int64
	delta          Totals
}

// A bound is what a cell knows of one count outside itself.
type bound struct {
	floor, ceiling int64
	share          int64 // how much the cell may add
	tightest       int64 // the lowest limit that it was compared with
}

// Init prepares an empty meter.
func (m *Meter) Init() {
	m.ring = window.New[bucket](ringSize, bucketSpan)
	m.lastPass = -unlimited
	m.home.close()
}

// Lock returns a hold on the meter. The caller must unlock it soon, and must
// take the holds of several meters in a fixed order.
func (m *Meter) Lock(now int64) Hold {
	for {
		if cells := m.spread.Load(); cells != nil {
			c := lockOwnCell(*cells)
			if now < c.until {
				return Hold{m, c}
			}
			c.mu.Unlock()
			return m.LockExact(now)
		}
		if !m.home.mu.TryLock() {
			m.home.mu.Lock()
			m.home.crowdedAt = now
		}
		if now < m.home.until {
			return Hold{m, &m.home}
		}
		if m.spread.Load() == nil {
			m.settleLocked(now)
			return Hold{m, &m.home}
		}
		m.home.mu.Unlock() // it spread while we waited
	}
}

// LockExact is like [Meter.Lock], but the hold is never unsure and shuts out
// all others.
func (m *Meter) LockExact(now int64) Hold {
	m.home.mu.Lock()
	if now >= m.home.until {
		m.settleLocked(now)
	}
	return Hold{m, &m.home}
}

// settleLocked gathers the meter, books what its cells counted, and opens home
// for the bucket of now.
func (m *Meter) settleLocked(now int64) {
	if cells := m.spread.Swap(nil); cells != nil {
		for i := range *cells {
			c := &(*cells)[i].cell
			c.mu.Lock()
			c.until = closed
			c.mu.Unlock()
		}
		for i := range *cells {
			m.bookLocked(&(*cells)[i].cell)
		}
	}
	m.bookLocked(&m.home)

	if now >= m.ring.End() {
		m.ring.Advance(now)
		m.demand = demand{passes: unlimited, flight: unlimited}
		m.dropUnreadWindowsLocked(now)
	}
	m.home.until = m.ring.End()
	m.home.passes = exactly(m.ring.Back(0).passed + m.ring.Back(1).passed)
	m.home.flight = exactly(m.totals.InFlight)
}

func exactly(n int64) bound {
	return bound{floor: n, ceiling: n, share: unlimited, tightest: unlimited}
}

// bookLocked moves the counts of a cell that nobody else can use into the meter.
func (m *Meter) bookLocked(c *cell) {
	b := m.ring.Back(0)
	if c.delta.Timed > 0 && (b.fastest == 0 || c.fastest < b.fastest) {
		b.fastest = max(1, c.fastest)
	}
	b.passed += c.delta.Passed
	b.completed += c.delta.Completed
	b.elapsed += c.delta.Elapsed
	m.totals.add(&c.delta)
	m.lastPass = max(m.lastPass, c.lastPass)
	m.demand.note(c)
	c.clear()
}

func (c *cell) close() {
	c.until = closed
	c.clear()
}

func (c *cell) clear() {
	c.delta = Totals{}
	c.fastest, c.lastPass = unlimited, -unlimited
	c.passes.tightest, c.flight.tightest = unlimited, unlimited
}

// Totals returns the meter's counts.
func (m *Meter) Totals() Totals {
	h := m.LockExact(0)
	defer h.Unlock()
	totals := m.totals
	totals.add(&m.home.delta)
	return totals
}

// Retire marks the meter as no longer in use, unless calls are in flight.
func (m *Meter) Retire() bool {
	h := m.LockExact(0)
	defer h.Unlock()
	m.retired = m.totals.InFlight+m.home.delta.InFlight == 0
	return m.retired
}
