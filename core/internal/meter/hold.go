package meter

import "time"

// A Hold is a locked view of a meter. Checking a limit and counting a call
// under one hold is a single step to every other caller.
type Hold struct {
	meter *Meter
	cell  *cell
}

// An Answer says whether a call fits under a limit.
type Answer uint8

// The answers.
const (
	Fits Answer = iota
	Over
	Unsure // ask again under an exact hold
)

// Held reports whether h is a hold at all, and not the zero value.
func (h Hold) Held() bool { return h.cell != nil }

// Unlock ends the hold.
func (h Hold) Unlock() {
	if h.cell.crowdedAt != 0 {
		h.meter.maybeSpreadLocked()
	}
	h.cell.mu.Unlock()
}

// Retired reports whether the meter was dropped before the hold was taken.
func (h Hold) Retired() bool { return h.meter.retired }

// Rate compares the passes of this half second and the last, plus n, with limit.
func (h Hold) Rate(n, limit int64) Answer {
	return h.cell.passes.compare(h.cell.delta.Passed+n, limit)
}

// InFlight compares the calls in flight, plus n, with limit.
func (h Hold) InFlight(n, limit int64) Answer {
	return h.cell.flight.compare(h.cell.delta.InFlight+n, limit)
}

func (b *bound) compare(own, limit int64) Answer {
	b.tightest = min(b.tightest, limit)
	switch {
	case b.ceiling+own <= limit:
		return Fits
	case b.floor+own > limit:
		return Over
	default:
		return Unsure
	}
}

// CanPass reports whether the hold may count a call of weight n. An exact hold
// always may.
func (h Hold) CanPass(n int64) bool {
	c := h.cell
	return c.delta.Passed+n <= c.passes.share && c.delta.InFlight < c.flight.share
}

// Pass counts an admitted call.
func (h Hold) Pass(now, n int64) {
	c := h.cell
	c.delta.Passed += n
	c.delta.InFlight++
	c.lastPass = now
	if len(h.meter.windows) > 0 {
		h.meter.passWindowsLocked(now, n)
	}
}

// Block counts a refused call.
func (h Hold) Block(cause int, n int64) { h.cell.delta.Blocked[cause] += n }

// OwnPasses returns the passes that the hold's cell has counted lately.
func (h Hold) OwnPasses() int64 { return h.cell.delta.Passed }

// An Exit is the end of an admitted call.
type Exit struct {
	N         int64
	Elapsed   int64
	StandsFor int64 // how many calls Elapsed represents; 0 if the call was not timed
	Failed    bool
}

// Exit counts the end of a call.
func (h Hold) Exit(e Exit) {
	c := h.cell
	c.delta.InFlight--
	c.delta.Completed += e.N
	if e.Failed {
		c.delta.Failed += e.N
	}
	if e.StandsFor > 0 {
		c.delta.Timed += e.StandsFor
		c.delta.Elapsed += e.Elapsed * e.StandsFor
		c.fastest = min(c.fastest, e.Elapsed)
	}
}

// PrevSecond returns the passes of the last whole second.
func (h Hold) PrevSecond() int64 {
	ring := &h.meter.ring
	age := 1
	if ring.End()%int64(time.Second) == 0 {
		age = 2
	}
	return ring.Back(age).passed + ring.Back(age+1).passed
}

// AverageTime returns the mean response time in the window, or 0. While the
// meter is spread it may miss other cores' exits of the last millisecond.
func (h Hold) AverageTime() (nanoseconds float64, ok bool) {
	m := h.meter
	if h.cell == &m.home {
		m.demand.latency = true
	} else if !m.demand.latency {
		return 0, false
	}
	this, last := m.ring.Back(0), m.ring.Back(1)
	completed := this.completed + last.completed + h.cell.delta.Completed
	if completed == 0 {
		return 0, true
	}
	return float64(this.elapsed+last.elapsed+h.cell.delta.Elapsed) / float64(completed), true
}

// Exact returns the readings that only a gathered meter has, and keeps the
// meter gathered for the rest of its bucket. It fails if the meter is spread.
func (h Hold) Exact() (Exact, bool) {
	if h.cell != &h.meter.home {
		return Exact{}, false
	}
	h.meter.demand.exact = true
	return Exact{h.meter}, true
}

// Exact is a hold that shuts out all others.
type Exact struct{ meter *Meter }

// LastPass returns when a call last passed.
func (e Exact) LastPass() int64 { return max(e.meter.lastPass, e.meter.home.lastPass) }

// Backlogged reports whether more calls are in flight than the best rate and
// the shortest response time of the window account for.
func (e Exact) Backlogged() bool {
	const slowestMillis = 5000
	m := e.meter
	m.settleLocked(0)
	peak, fastest := int64(1), int64(slowestMillis)
	for age := range 2 {
		if b := m.ring.Back(age); b.fastest > 0 {
			peak = max(peak, b.completed)
			fastest = min(fastest, max(1, b.fastest/int64(time.Millisecond)))
		}
	}
	return m.totals.InFlight > 1 && m.totals.InFlight*1000 > 2*peak*fastest
}

// Clone returns a new meter with the same counts.
func (e Exact) Clone() *Meter {
	m := e.meter
	m.settleLocked(0)
	clone := &Meter{ring: m.ring.Clone(), totals: m.totals, lastPass: m.lastPass, demand: m.demand}
	clone.home.close()
	for _, w := range m.windows {
		copied := *w
		copied.ring = w.ring.Clone()
		clone.windows = append(clone.windows, &copied)
	}
	return clone
}
