package meter

import (
	"math/bits"
	"math/rand/v2"
	"runtime"
	"sync"
	"time"
)

const (
	maxCells = 64
	minShare = 4 // smaller shares would run out before they paid for the spread
	// A meter that has seen fewer calls in its bucket is not worth the memory.
	minCallsToSpread = 128
	// How old a spread meter's response times may get while someone reads them.
	latencyStaleness = int64(time.Millisecond)
)

// paddedCell keeps neighbours off each other's cache lines.
type paddedCell struct {
	cell
	_ [64]byte
}

// demand is what has been asked of a meter during its current bucket.
type demand struct {
	calls          int64
	passes, flight int64 // the tightest limits
	exact          bool  // a reading that only a gathered meter can give
	latency        bool
}

func (d *demand) note(c *cell) {
	d.calls += c.calls()
	d.passes = min(d.passes, c.passes.tightest)
	d.flight = min(d.flight, c.flight.tightest)
}

func (c *cell) calls() int64 {
	n := c.delta.Passed
	for _, blocked := range c.delta.Blocked {
		n += blocked
	}
	return n
}

// maybeSpreadLocked spreads a crowded meter if its limits leave plenty of room,
// or no room at all: either way cells can give verdicts on their own.
func (m *Meter) maybeSpreadLocked() {
	now := m.home.crowdedAt
	m.home.crowdedAt = 0
	if m.demand.exact || m.retired || len(m.windows) > 0 || m.demand.calls+m.home.calls() < minCallsToSpread {
		return
	}
	m.settleLocked(0)

	n := int64(min(maxCells, 2<<bits.Len(uint(runtime.GOMAXPROCS(0)-1))))
	if m.cells != nil {
		n = int64(len(*m.cells))
	}
	passed, inFlight := m.home.passes.floor, m.home.flight.floor
	passShare := max(0, m.demand.passes-passed) / n
	flightShare := (m.demand.flight - inFlight) / n
	if passed < m.demand.passes && passShare < minShare || flightShare < minShare {
		return
	}

	until := m.home.until
	if m.demand.latency {
		until = min(until, now+latencyStaleness)
	}
	if m.cells == nil {
		m.cells = new(make([]paddedCell, n))
	}
	for i := range *m.cells {
		c := &(*m.cells)[i].cell
		c.mu.Lock()
		c.until = until
		c.passes = bound{floor: passed, ceiling: passed + (n-1)*passShare, share: passShare}
		c.flight = bound{floor: -unlimited, ceiling: inFlight + (n-1)*flightShare, share: flightShare}
		c.clear()
		c.mu.Unlock()
	}
	m.home.until = closed
	m.spread.Store(m.cells)
}

// seats remembers which cell each core uses: a pool hands back what the same
// core last put in.
var seats = sync.Pool{New: func() any { return new(rand.Uint()) }}

// lockOwnCell locks this core's cell, and changes seats if it meets another.
func lockOwnCell(cells []paddedCell) *cell {
	seat, _ := seats.Get().(*uint)
	mask := uint(len(cells) - 1)
	c := &cells[*seat&mask].cell
	if !c.mu.TryLock() {
		*seat = rand.Uint()
		c = &cells[*seat&mask].cell
		c.mu.Lock()
	}
	seats.Put(seat)
	return c
}
