package meter

// A Hold is a locked view of one meter of a [Set]. Checking a limit and counting a
// call under one hold is a single step to every other caller.
type Hold struct {
	meter  *Meter
	cell   *cell
	role   Role
	locked bool // the meter's own lock is taken
}

// Inspect runs look with the meter gathered, locked, and moved on to now unless that
// is 0. The caller must hold no lane and no meter.
func (m *Meter) Inspect(now int64, look func(Exact)) {
	for m.mu.Lock(); m.spread.Load() != nil; m.mu.Lock() {
		m.mu.Unlock()
		m.Gather()
	}
	defer m.mu.Unlock()
	if now >= m.end && now != 0 {
		m.advanceLocked(now)
	}
	look(Exact{m})
}

// InspectUnder is [Meter.Inspect] for a meter that is only ever used under a hold on parent.
func (m *Meter) InspectUnder(parent *Meter, now int64, look func(Exact)) {
	for done := false; !done; {
		m.Gather()
		parent.Inspect(0, func(Exact) {
			if done = m.spread.Load() == nil; done {
				m.Inspect(now, look)
			}
		})
	}
}

// Rate returns the passes in the window, for a caller that will test passed+n <= limit. A spread
// meter does not see other lanes' passes, so its figure may be too low. Sure means that the
// true figure gives the same result; otherwise the caller must ask again under an exact hold.
func (h *Hold) Rate(n, limit int64) (passed int64, sure bool) {
	c := h.cell
	c.rateLimit = min(c.rateLimit, limit)
	passed = c.base + c.Passed
	return passed, c.share == nil || passed+n > limit || passed+c.share.othersPasses+n <= limit
}

// InFlight is like [Hold.Rate] for the calls in flight. A spread meter gives its figure
// at the time of spreading plus the cell's own change, and is sure only that a call fits.
func (h *Hold) InFlight(n, limit int64) (inFlight int64, sure bool) {
	c := h.cell
	c.flightLimit = min(c.flightLimit, limit)
	if c.share == nil {
		return c.InFlight, true
	}
	return h.meter.home.InFlight + c.InFlight, c.share.othersInFlight+c.InFlight+n <= limit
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

// Exact returns the readings that only a gathered meter has. It fails if the meter is spread.
func (h *Hold) Exact() (Exact, bool) { return Exact{h.meter}, h.cell.share == nil }

// Exact is a hold on a gathered meter. No other call can use the meter meanwhile.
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
	clone := &Meter{end: m.end, marks: m.marks, home: cell{base: m.home.base}}
	clone.Init()
	clone.home.absorb(&m.home)
	return clone
}
