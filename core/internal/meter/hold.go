package meter

// A Hold is a locked view of a meter. Checking a limit and counting a call under
// one hold is a single step to every other caller. Unlock it soon, and take the
// holds of several meters in a fixed order.
type Hold struct {
	meter    *Meter
	cell     *cell
	borrowed bool // the parent's lock protects it
}

// Lock takes a hold on m. A now of 0 leaves the meter in its current bucket.
func (h *Hold) Lock(m *Meter, now int64, seat *Seat) {
	h.meter, h.borrowed = m, false
	for {
		if cells := m.spread.Load(); cells != nil {
			if h.cell = seat.lock(*cells); now >= h.cell.until {
				h.cell.mu.Unlock()
				h.LockExact(m, now)
			}
			return
		}
		if !m.home.mu.TryLock() {
			m.home.mu.Lock()
			m.home.crowdedAt = now
		}
		if h.cell = &m.home; now < m.home.until {
			return
		}
		if m.spread.Load() == nil {
			m.settleLocked(now)
			return
		}
		m.home.mu.Unlock() // it spread while we waited
	}
}

// LockExact is like [Hold.Lock], but the hold shuts out all others, and so is never unsure.
func (h *Hold) LockExact(m *Meter, now int64) {
	m.home.mu.Lock()
	h.Borrow(m, now)
	h.borrowed = false
}

// LockUnder takes a hold on a meter that is only ever used under a hold on parent's.
// If that one shuts out all others, this one needs no lock.
func (h *Hold) LockUnder(parent *Hold, m *Meter, now int64, seat *Seat) {
	if parent.cell.share == nil {
		h.Borrow(m, now)
	} else {
		h.Lock(m, now, seat)
	}
}

// Borrow takes an exact hold on a meter that nobody else can reach.
func (h *Hold) Borrow(m *Meter, now int64) {
	h.meter, h.cell, h.borrowed = m, &m.home, true
	if now >= m.home.until {
		m.settleLocked(now)
	}
}

// Unlock ends the hold.
func (h *Hold) Unlock() {
	if h.borrowed {
		return
	}
	if h.cell.crowdedAt != 0 {
		h.meter.maybeSpreadLocked()
	}
	h.cell.mu.Unlock()
}

// Retired reports whether the meter was dropped before the hold was taken.
func (h *Hold) Retired() bool { return h.meter.retired }

// Rate returns the passes in the window, for a caller that will compare them plus n with
// limit. If the meter is spread the figure may be too low, but it is sure
// if the true one would compare the same way.
func (h *Hold) Rate(n, limit int64) (passed int64, sure bool) {
	c := h.cell
	c.rateLimit = min(c.rateLimit, limit)
	passed = c.base + c.Passed
	return passed, c.share == nil || passed+n > limit || passed+c.share.othersPasses+n <= limit
}

// InFlight is like [Hold.Rate] for the calls in flight. A spread meter gives its
// figure at the time of spreading, plus the cell's own change.
func (h *Hold) InFlight(n, limit int64) (inFlight int64, sure bool) {
	c := h.cell
	c.flightLimit = min(c.flightLimit, limit)
	if c.share == nil {
		return c.InFlight, true
	}
	return max(0, h.meter.home.InFlight+c.InFlight), c.share.othersInFlight+c.InFlight+n <= limit
}

// FreeAt returns when n of the window's passes will have left it.
func (h *Hold) FreeAt(n int64) int64 {
	m := h.meter
	if m.marks[0]-m.marks[1] >= n {
		return m.end
	}
	return m.end + BucketSpan
}

// PrevSecond returns the passes of the last whole second.
func (h *Hold) PrevSecond() int64 {
	m := h.meter
	if m.end%(2*BucketSpan) == 0 {
		return m.marks[1] - m.marks[3]
	}
	return m.marks[0] - m.marks[2]
}

// Passed returns at least a part of the passes in the window, and all if the hold is exact.
func (h *Hold) Passed() int64 { return h.cell.base + h.cell.Passed }

// CanPass reports whether the hold may count a call of weight n. An exact hold always may.
func (h *Hold) CanPass(n int64) bool {
	c := h.cell
	return c.share == nil || c.Passed+n <= c.share.passes && c.InFlight < c.share.inFlight
}

// Pass counts an admitted call.
func (h *Hold) Pass(n int64) {
	h.cell.Passed += n
	h.cell.InFlight++
}

// Join notes that an admitted call was first of all to another resource.
func (h *Hold) Join(n int64) { h.cell.Joined += n }

// Refuse counts a refused call.
func (h *Hold) Refuse(cause uint8, n int64, joined bool) {
	refusals := h.cell.refused()
	refusals.ByCause[cause] += n
	if joined {
		refusals.Joined += n
	}
}

// An Exit is the end of an admitted call.
type Exit struct {
	N, Failed int64 // its weight, and again if it failed
	Elapsed   int64
	StandsFor int64 // how many calls Elapsed represents; 0 if the call was not timed
}

// Exit counts the end of a call.
func (h *Hold) Exit(e *Exit) {
	c := h.cell
	c.InFlight--
	c.Completed += e.N
	c.Failed += e.Failed
	if e.StandsFor > 0 {
		c.Timed += e.StandsFor
		c.Elapsed += e.Elapsed * e.StandsFor
		c.fastest = min(c.fastest, e.Elapsed)
	}
}

// Exact returns the readings that only a gathered meter has. It fails if the meter is spread.
func (h *Hold) Exact() (Exact, bool) { return Exact{h.meter}, h.cell.share == nil }

// Exact is a hold that shuts out all others.
type Exact struct{ meter *Meter }

// Totals returns the meter's counts.
func (e Exact) Totals() (counts Counts, refusals Refusals) {
	if e.meter.home.refusals != nil {
		refusals = *e.meter.home.refusals
	}
	return e.meter.home.Counts, refusals
}

// Buckets returns the start of the window, and the passes in each of its halves.
func (e Exact) Buckets() (start, older, newer int64) {
	m := e.meter
	return m.end - 2*BucketSpan, m.marks[0] - m.marks[1], m.home.Passed - m.marks[0]
}

// Usage is how much a meter is used.
type Usage struct {
	InFlight, Calls int64
	Passed, Limit   int64 // in the window; the limit is the tightest that they were compared with
}

// Usage returns how much the meter is used.
func (e Exact) Usage() Usage {
	m := e.meter
	return Usage{m.home.InFlight, m.home.calls(), m.home.base + m.home.Passed, min(m.home.rateLimit, m.lastLimit)}
}

// Retire marks the meter as no longer in use, unless calls are in flight.
func (e Exact) Retire() bool {
	e.meter.retired = e.meter.home.InFlight == 0
	return e.meter.retired
}

// Clone returns a new meter with the same counts.
func (e Exact) Clone() *Meter {
	m := e.meter
	clone := &Meter{end: m.end, marks: m.marks}
	clone.Init()
	clone.home.absorb(&m.home)
	return clone
}
