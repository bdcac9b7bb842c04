package meter

import (
	"math/bits"
	"math/rand/v2"
	"runtime"
	"sync"
	"time"
)

const (
	maxLanes = 64
	minShare = 4 // smaller shares would run out before they paid for the spread

	// A meter spreads after so many holds in one bucket, and sooner if callers collide on it.
	holdsToSpread          = 2048
	holdsToSpreadIfCrowded = 256

	// How old a spread meter's response times may get while someone reads them.
	timingStaleness = int64(time.Millisecond)
)

// A Lane is a lock that guards one cell of every spread meter. Each call goes
// through one lane, and callers on one core should keep to the same.
type Lane struct {
	sync.Mutex
	index int
	lanes *Lanes
	_     [104]byte // keeps neighbours off each other's cache lines
}

// Lanes are the lanes of all the meters that a call may hold together.
type Lanes struct {
	all         []Lane
	staleTiming bool
}

// NewLanes returns at least two lanes for each core, up to 64. With staleTiming, a
// meter may spread even though its response times are read.
func NewLanes(staleTiming bool) *Lanes {
	l := &Lanes{make([]Lane, min(maxLanes, 2<<bits.Len(uint(runtime.GOMAXPROCS(0)-1)))), staleTiming}
	for i := range l.all {
		l.all[i].index, l.all[i].lanes = i, l
	}
	return l
}

// Any returns a lane at random.
func (l *Lanes) Any() *Lane { return &l.all[rand.IntN(len(l.all))] }

// A spread is a meter's cells, one for each lane, from its spreading until it is gathered.
type spread struct {
	cells []paddedCell
	until int64
	share
	lanes     *Lanes
	gathering sync.Once
}

// A share is each cell's part of the room under the meter's tightest limits.
type share struct {
	passes, inFlight int64 // how much the cell may add
	othersPasses     int64 // the most that all other cells may add
	othersInFlight   int64 // the most calls in flight that are not counted in the cell
}

type paddedCell struct {
	until int64 // when it stops taking counts
	cell
	_ [64]byte
}

// maybeSpreadLocked spreads a busy meter if its limits leave plenty of room,
// or no room at all: either way cells can give verdicts on their own.
func (m *Meter) maybeSpreadLocked(lanes *Lanes, now int64) {
	home, until := &m.home, m.end
	m.shouldSpread, m.holds = false, 0
	timed := m.timing != nil && m.timing.read
	if m.needsExact || m.retired || timed && !lanes.staleTiming {
		return
	}
	if timed {
		until = min(until, now+timingStaleness)
	}
	n, passed := int64(len(lanes.all)), home.base+home.Passed
	each := share{passes: max(0, home.rateLimit-passed) / n, inFlight: (home.flightLimit - home.InFlight) / n}
	if passed < home.rateLimit && each.passes < minShare || each.inFlight < minShare {
		return
	}
	each.othersPasses, each.othersInFlight = (n-1)*each.passes, home.InFlight+(n-1)*each.inFlight

	s := &spread{cells: make([]paddedCell, n), until: until, share: each, lanes: lanes}
	for i := range s.cells {
		c := &s.cells[i]
		c.until, c.base, c.share = until, passed, &s.share
		c.startBucket()
	}
	m.spread.Store(s)
}

// Gather takes a spread meter's counts home. The caller must hold no lane and no meter.
func (m *Meter) Gather() {
	s := m.spread.Load()
	if s == nil {
		return
	}
	s.gathering.Do(func() {
		for i := range s.cells {
			s.lanes.all[i].Lock()
			s.cells[i].until = closed
			s.lanes.all[i].Unlock()
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		for i := range s.cells {
			m.home.absorb(&s.cells[i].cell)
		}
		m.spread.Store(nil)
	})
}

// Busy reports whether the meter has spread in the current bucket.
func (m *Meter) Busy(now int64) bool {
	s := m.spread.Load()
	return s != nil && now < s.until
}
