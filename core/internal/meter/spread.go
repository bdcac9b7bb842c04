package meter

import (
	"math/bits"
	"math/rand/v2"
	"runtime"
	"time"
)

const (
	maxCells = 64
	minShare = 4 // smaller shares would run out before they paid for the spread
	// A meter that has seen fewer calls is not worth the memory.
	minCallsToSpread = 128
	// How old a spread meter's response times may get while someone reads them.
	timingStaleness = int64(time.Millisecond)
)

// A share is one cell's part of the room under a spread meter's tightest limits.
type share struct {
	passes, inFlight int64 // how much the cell may add
	othersPasses     int64 // the most that all other cells may add
	othersInFlight   int64 // the most calls in flight that are not counted in this cell
}

type sharedCell struct {
	cell
	own share
	_   [64]byte // keeps neighbours off each other's cache lines
}

// A Seat picks the cell that a caller uses in every spread meter. Callers on one
// core should reuse one seat.
type Seat uint32

// lock locks the seat's cell, and changes seats if another caller is in it.
func (s *Seat) lock(cells []sharedCell) *cell {
	mask := Seat(len(cells) - 1)
	c := &cells[*s&mask].cell
	if !c.mu.TryLock() {
		*s = Seat(rand.Uint32())
		c = &cells[*s&mask].cell
		c.mu.Lock()
	}
	return c
}

// maybeSpreadLocked spreads a crowded meter if its limits leave plenty of room,
// or no room at all: either way cells can give verdicts on their own.
func (m *Meter) maybeSpreadLocked() {
	home := &m.home
	now := home.crowdedAt
	home.crowdedAt = 0
	if m.needsExact || m.retired || home.calls() < minCallsToSpread {
		return
	}
	n := int64(min(maxCells, 2<<bits.Len(uint(runtime.GOMAXPROCS(0)-1))))
	if m.cells != nil {
		n = int64(len(*m.cells))
	}
	passed := home.base + home.Passed
	each := share{passes: max(0, home.rateLimit-passed) / n, inFlight: (home.flightLimit - home.InFlight) / n}
	if passed < home.rateLimit && each.passes < minShare || each.inFlight < minShare {
		return
	}
	each.othersPasses, each.othersInFlight = (n-1)*each.passes, home.InFlight+(n-1)*each.inFlight

	until := home.until
	if m.timing != nil && m.timing.read {
		until = min(until, now+timingStaleness)
	}
	if m.cells == nil {
		m.cells = new(make([]sharedCell, n))
	}
	for i := range *m.cells {
		c := &(*m.cells)[i]
		c.mu.Lock()
		c.until, c.base, c.own, c.share, c.Counts = until, passed, each, &c.own, Counts{}
		c.startBucket()
		if c.refusals != nil {
			*c.refusals = Refusals{}
		}
		c.mu.Unlock()
	}
	home.until = closed
	m.spread.Store(m.cells)
}

// gatherLocked closes the cells of a spread meter, and takes their counts home.
func (m *Meter) gatherLocked() {
	cells := *m.spread.Swap(nil)
	for i := range cells {
		c := &cells[i].cell
		c.mu.Lock()
		c.until = closed
		c.mu.Unlock()
	}
	for i := range cells {
		m.home.absorb(&cells[i].cell)
	}
}
