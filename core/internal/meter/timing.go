package meter

import "time"

// timing is the response times of a meter's window. Only system rules read them, so
// only the meter of all inbound calls keeps them.
type timing struct {
	marks       [2]timingMark // the totals at the start of the current bucket and the one before
	lastFastest int64         // in the bucket before
	read        bool          // in this bucket
}

type timingMark struct{ completed, elapsed int64 }

// InitTimed is [Meter.Init] for a meter whose response times are read.
func (m *Meter) InitTimed() {
	m.Init()
	m.timing = new(timing)
}

func (t *timing) advance(home *cell) {
	*t = timing{marks: [...]timingMark{{home.Completed, home.Elapsed}, t.marks[0]}, lastFastest: home.fastest}
}

// AverageTime returns the mean response time in the window, or 0. While the
// meter is spread it may miss other cores' exits of the last millisecond.
func (h *Hold) AverageTime() (nanoseconds float64, sure bool) {
	m := h.meter
	completed, elapsed := m.home.Completed-m.timing.marks[1].completed, m.home.Elapsed-m.timing.marks[1].elapsed
	switch {
	case h.cell.share == nil:
		m.timing.read = true
	case m.timing.read:
		completed, elapsed = completed+h.cell.Completed, elapsed+h.cell.Elapsed
	default:
		return 0, false
	}
	if completed == 0 {
		return 0, true
	}
	return float64(elapsed) / float64(completed), true
}

// Disregard leaves an exit that was just counted out of the window's response times.
func (e Exact) Disregard(exit Exit) {
	for i := range e.meter.timing.marks {
		mark := &e.meter.timing.marks[i]
		mark.completed += exit.N
		mark.elapsed += exit.Elapsed * exit.SampleWeight
	}
}

// Backlogged reports whether more calls are in flight than the best rate and the shortest
// response time of the window account for. It keeps the meter gathered for the rest of its bucket.
func (e Exact) Backlogged() bool {
	const slowestMillis = 5000
	m := e.meter
	m.needsExact = true
	marks := &m.timing.marks
	peak := max(1, m.home.Completed-marks[0].completed, marks[0].completed-marks[1].completed)
	fastest := min(max(1, min(m.home.fastest, m.timing.lastFastest)/int64(time.Millisecond)), slowestMillis)
	return m.home.InFlight > 1 && m.home.InFlight*1000 > 2*peak*fastest
}
