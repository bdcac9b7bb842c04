package meter

import (
	"slices"
	"time"

	"github.com/sluice/sluice/core/internal/window"
)

const (
	longestSliding = int64(10 * time.Second)
	// A window goes once it has not been read for this many of its lengths.
	unreadLengths = 10
)

// A Window counts passes over a length of time other than the meter's own, or
// counts only those that its owner adds. It may be used only under the hold
// that returned it.
type Window struct {
	length   int64
	owner    uint64
	ring     window.Ring[int64]
	lastPass int64
	lastRead int64
}

// Window returns the meter's window of that length and owner, moved on to now.
// The windows of owner 0 count every pass; others count only by [Window.Add].
// A new window starts with what the meter knows of the last second.
//
// As in sentinel-golang, a window slides by half seconds if it is made of them
// and at most ten seconds long, and is otherwise one fixed period.
func (e Exact) Window(now, length int64, owner uint64) *Window {
	m := e.meter
	i := slices.IndexFunc(m.windows, func(w *Window) bool { return w.length == length && w.owner == owner })
	if i < 0 {
		i = len(m.windows)
		m.windows = append(m.windows, e.newWindow(length, owner))
	}
	w := m.windows[i]
	w.ring.Advance(now)
	w.lastRead = now
	return w
}

func (e Exact) newWindow(length int64, owner uint64) *Window {
	m := e.meter
	m.settleLocked(0)
	w := &Window{length: length, owner: owner, ring: window.New[int64](1, length)}
	if length%bucketSpan == 0 && length <= longestSliding {
		w.ring = window.New[int64](int(length/bucketSpan), bucketSpan)
	}
	for age := 1; age >= 0; age-- {
		w.Add(m.ring.End()-int64(age+1)*bucketSpan, m.ring.Back(age).passed)
	}
	w.lastPass = m.lastPass
	return w
}

// Passed returns the passes in the window.
func (w *Window) Passed() (n int64) {
	for _, passed := range w.ring.Buckets() {
		n += passed
	}
	return n
}

// LastPass returns when the window last counted a call.
func (w *Window) LastPass() int64 { return w.lastPass }

// Add counts n passes.
func (w *Window) Add(now, n int64) {
	w.ring.Advance(now)
	*w.ring.Back(0) += n
	if n > 0 {
		w.lastPass = now
	}
}

func (m *Meter) passWindowsLocked(now, n int64) {
	for _, w := range m.windows {
		if w.owner == 0 {
			w.Add(now, n)
		}
	}
}

func (m *Meter) dropUnreadWindowsLocked(now int64) {
	m.windows = slices.DeleteFunc(m.windows, func(w *Window) bool {
		return (now-w.lastRead)/unreadLengths > w.length
	})
}
