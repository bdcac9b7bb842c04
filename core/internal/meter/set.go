package meter

// A Role is what a meter is to a call.
type Role uint8

// The roles.
const (
	Counted Role = iota
	// Joined is a further resource of the call.
	Joined
	// Nested is a meter that is only ever used under a hold on the last one before it that
	// is not nested. While that one is gathered, its lock guards both.
	Nested
	// OnlyRead is a meter that the call is not counted in.
	OnlyRead
)

// A Set is the meters of one call, which are locked and counted together. All sets must
// list their meters in one order. Its methods need the caller's lane locked.
type Set struct {
	holds    []Hold
	now      int64 // of the last Lock that met a gathered meter
	gathered bool  // some holds are on home cells, and so must be unlocked
}

// Reset empties a set that is not locked.
func (s *Set) Reset() { s.holds = s.holds[:0] }

// Add appends a meter, and returns its position.
func (s *Set) Add(m *Meter, role Role) int32 {
	n := len(s.holds)
	if n == cap(s.holds) {
		s.holds = append(s.holds, Hold{})
	}
	s.holds = s.holds[:n+1]
	h := &s.holds[n]
	h.meter, h.role = m, role
	return int32(n)
}

// At returns the hold at a position.
func (s *Set) At(position int32) *Hold { return &s.holds[position] }

// Lock takes a hold on each meter; if exact, only on gathered ones. A now of 0 leaves the
// meters in their current buckets.
//
// It fails at a meter that must be gathered first, or that has been retired. It then holds
// none, and returns that one. The caller must unlock its lane, gather the meter, and try again.
func (s *Set) Lock(lane *Lane, now int64, exact bool) (obstacle *Meter) {
	holds, index := s.holds, lane.index
	for i := range holds {
		h := &holds[i]
		spread := h.meter.spread.Load()
		if spread == nil || exact || now >= spread.cells[index].until {
			return s.lockFrom(i, lane, now, exact)
		}
		h.cell = &spread.cells[index].cell
	}
	return nil
}

// lockFrom goes on where Lock has met a meter whose cell it cannot just use.
func (s *Set) lockFrom(first int, lane *Lane, now int64, exact bool) (obstacle *Meter) {
	s.gathered, s.now = true, now
	parentGathered := false
	for i := first; i < len(s.holds); i++ {
		h := &s.holds[i]
		var ok bool
		spread := h.meter.spread.Load()
		if spread == nil {
			ok = h.lockHome(now, h.role == Nested && parentGathered)
		} else {
			h.cell = &spread.cells[lane.index].cell
			ok = !exact && now < spread.cells[lane.index].until
		}
		if !ok {
			s.unlockFirst(i, lane)
			return h.meter
		}
		if h.role != Nested {
			parentGathered = spread == nil
		}
	}
	return nil
}

// lockHome fails if the meter has just spread, or is retired.
func (h *Hold) lockHome(now int64, guardedByParent bool) bool {
	m, enough := h.meter, int32(holdsToSpread)
	h.cell, h.locked = &m.home, !guardedByParent
	if h.locked && !m.mu.TryLock() {
		m.mu.Lock()
		enough = holdsToSpreadIfCrowded
	}
	if m.spread.Load() != nil || m.retired {
		if h.locked {
			m.mu.Unlock()
		}
		return false
	}
	if now >= m.end && now != 0 {
		m.advanceLocked(now)
	}
	if m.holds++; m.holds >= enough && now != 0 {
		m.shouldSpread = true
	}
	return true
}

// Unlock ends the holds.
func (s *Set) Unlock(lane *Lane) {
	if s.gathered {
		s.unlockFirst(len(s.holds), lane)
	}
}

func (s *Set) unlockFirst(n int, lane *Lane) {
	s.gathered = false
	for i := n - 1; i >= 0; i-- {
		h := &s.holds[i]
		if h.cell.share != nil {
			continue
		}
		if h.meter.shouldSpread {
			h.meter.maybeSpreadLocked(lane.lanes, s.now)
		}
		if h.locked {
			h.meter.mu.Unlock()
		}
	}
}

// CanPass reports whether each cell has room in its share for a call of weight n.
// Gathered meters always have.
func (s *Set) CanPass(n int64) bool {
	for i := range s.holds {
		if c := s.holds[i].cell; c.share != nil && (c.Passed+n > c.share.passes || c.InFlight >= c.share.inFlight) {
			return false
		}
	}
	return true
}

// Pass counts an admitted call.
func (s *Set) Pass(n int64) {
	holds := s.holds
	for i := range holds {
		c, role := holds[i].cell, holds[i].role
		if role == OnlyRead {
			continue
		}
		c.Passed += n
		c.InFlight++
		if role == Joined {
			c.Joined += n
		}
	}
}

// Refuse counts a refused call.
func (s *Set) Refuse(cause uint8, n int64) {
	for _, h := range s.holds {
		if h.role == OnlyRead {
			continue
		}
		refusals := h.cell.refused()
		if refusals.ByCause[cause] += n; h.role == Joined {
			refusals.Joined += n
		}
	}
}

// An Exit is the end of an admitted call.
type Exit struct {
	N, Failed    int64 // its weight, and again if it failed
	Elapsed      int64
	SampleWeight int64 // how many calls Elapsed represents; 0 if the call was not timed
}

// Exit counts the end of a call.
func (s *Set) Exit(e Exit) {
	holds := s.holds
	for i := range holds {
		c := holds[i].cell
		if holds[i].role == OnlyRead {
			continue
		}
		c.InFlight--
		c.Completed += e.N
		c.Failed += e.Failed
		if e.SampleWeight > 0 {
			c.Timed += e.SampleWeight
			c.Elapsed += e.Elapsed * e.SampleWeight
			c.fastest = min(c.fastest, e.Elapsed)
		}
	}
}
