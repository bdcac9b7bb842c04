// Package adaptive holds the parts of overload control that need no rule and no clock:
// a limit on calls in flight that finds itself, and a client's throttle and retry budget.
//
// Times are nanoseconds since the Unix epoch. Nothing here runs by itself: all work
// is done when a call arrives or ends.
package adaptive

import (
	"cmp"
	"sync"
	"time"
)

// Levels is the number of priorities. Level 0 is the most important.
const Levels = 4

const (
	// maxWaiters bounds the queue. Beyond it the least important waiter is refused.
	maxWaiters = 4096

	// A call is overdue once it has taken between one and two times
	// overdueFactor × the mean latency, and never before minOverdue.
	overdueFactor = 10
	minOverdue    = int64(time.Second)

	// minBurstWait keeps a fast service from refusing calls over one short stall.
	minBurstWait = int64(100 * time.Millisecond)
)

// A Limiter hands out slots, up to a limit that it learns from the calls' latency.
// Calls that find no slot may wait for one. The zero value is ready to use, and
// every method needs Mutex held.
type Limiter struct {
	Mutex sync.Mutex

	control controller
	queue   queue
	refused [Levels]int64

	// Calls that hang must not keep their slots, or a few would shut out all others. So
	// slots are counted by generation, and those older than the previous one are written off.
	generation      int64
	generationStart int64
	young, old      int64 // the slots of this generation, and of the previous one
}

// A Slot is one call's place under the limit.
type Slot struct {
	InFlight   int64 // the slots in use when it was taken, itself included
	Generation int64
}

func (l *Limiter) inFlight() int64 { return l.young + l.old }

// HasRoom notes a call's arrival, and reports whether it can have a slot at once.
// The limit is never taken to be above ceiling.
func (l *Limiter) HasRoom(now, ceiling int64) bool {
	l.control.ceiling = ceiling
	if now-l.generationStart > minOverdue {
		l.writeOffOverdue(now)
	}
	room := l.inFlight() < l.control.slots()
	l.control.window.noteArrival(room)
	return room
}

func (l *Limiter) writeOffOverdue(now int64) {
	if float64(now-l.generationStart) > overdueFactor*l.control.last.point.latency*l.control.unloaded.burstiness() {
		l.generation, l.generationStart, l.young, l.old = l.generation+1, now, 0, l.young
		l.serveWaiters()
	}
}

// Take takes a slot, whether or not there is room.
func (l *Limiter) Take() Slot {
	l.young++
	return Slot{l.inFlight(), l.generation}
}

// Return gives back the slot of a call that never ran.
func (l *Limiter) Return(slot Slot) {
	l.free(slot)
	l.serveWaiters()
}

// An Ending is how a call ended.
type Ending uint8

// The endings.
const (
	Succeeded Ending = iota
	Failed
	TimedOut // or its caller gave up
)

// Finish gives back the slot of a call that has ended, and learns from its latency.
func (l *Limiter) Finish(slot Slot, now int64, latency time.Duration, ending Ending) {
	w := &l.control.window
	group := &w.failed
	if overdue := l.free(slot); overdue {
		group = &w.overdue
	} else if ending == Succeeded {
		group = &w.succeeded
	}
	if ending == TimedOut {
		w.timeouts++
	}
	group.add(float64(slot.InFlight), float64(max(1, latency)))
	l.control.update(now, l.inFlight())
	l.serveWaiters()
}

// free stops counting a slot, or reports that it has been written off already.
func (l *Limiter) free(slot Slot) (overdue bool) {
	switch slot.Generation {
	case l.generation:
		l.young--
	case l.generation - 1:
		l.old--
	default:
		return true
	}
	return false
}

// Join queues a call that HasRoom has turned down. It may be served, or dropped, at once.
func (l *Limiter) Join(w *Waiter) {
	l.queue.push(w)
	l.serveWaiters()
	if l.queue.size > maxWaiters {
		l.queue.remove(l.queue.last()).end(Dropped)
	}
}

// Leave takes a waiter out of the queue, if it is still there. It may get a slot even so.
func (l *Limiter) Leave(w *Waiter) {
	if w.State != Waiting {
		return
	}
	if l.queue.remove(w).State = Dropped; l.Lenient() {
		w.State, w.Slot = Served, l.Take()
	}
}

// Lenient reports whether the limit is only on trial: calls over it wait, but none is refused.
func (l *Limiter) Lenient() bool {
	return l.control.phase == probing && l.control.probe.lenient && l.inFlight() < l.control.ceiling
}

func (l *Limiter) serveWaiters() {
	for l.queue.size > 0 && l.inFlight() < l.control.slots() {
		w := l.queue.remove(l.queue.first())
		w.Slot = l.Take()
		w.end(Served)
	}
}

// MaxWait returns how long a call of that level should wait for a slot, given the longest
// that it may. Until overload is certain, the queue absorbs bursts. From then on only the
// most important calls wait long: the others are better off with a quick refusal.
func (l *Limiter) MaxWait(level int, now, longest int64) int64 {
	c := &l.control
	usual := cmp.Or(c.unloaded.latency, c.last.point.latency) * c.unloaded.burstiness()
	switch {
	case level == 0 || c.phase == starting:
		return longest
	case !c.overloaded && !c.wary(now):
		return min(longest, max(minBurstWait, int64(12*usual)))
	case c.last.fullShare < 0.95: // the queue empties now and then, so a longer wait may be rewarded
		return min(longest, int64(4*usual))
	default:
		return min(longest, int64(usual))
	}
}

// NoteRefusal counts a refused call.
func (l *Limiter) NoteRefusal(level int) { l.refused[level]++ }

// Latency returns the recent mean latency, or 0 if no call has ended yet.
func (l *Limiter) Latency() time.Duration {
	return time.Duration(l.control.last.latency / max(1, l.control.last.n))
}

// Limit returns the limit in force.
func (l *Limiter) Limit() int64 { return l.control.slots() }

// ObserveOnly says whether the limit is ignored, as it is under a shadow rule. The
// limiter then makes no experiments, since a cut would have no effect to measure.
func (l *Limiter) ObserveOnly(ignored bool) { l.control.observeOnly = ignored }

// A Status is a limiter's state at one moment.
type Status struct {
	Limit, InFlight, Waiting int64
	Overloaded               bool
	Unloaded                 time.Duration // the latency of a call that need not queue; 0 until known
	Refused                  [Levels]int64
}

// Status returns the limiter's state.
func (l *Limiter) Status() Status {
	return Status{l.Limit(), l.inFlight(), l.queue.size, l.control.overloaded, time.Duration(l.control.unloaded.measured), l.refused}
}
