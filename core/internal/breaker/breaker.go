// Package breaker is the circuit breaker's state machine. Times are nanoseconds
// since the Unix epoch.
package breaker

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/internal/tally"
	"github.com/sluice/sluice/core/internal/window"
)

// State is whether a breaker lets calls through.
type State uint32

// The states.
const (
	Closed State = iota
	Open
	HalfOpen
)

// A Change is a move between states. The zero value means that there was none.
type Change struct{ From, To State }

// A Round is the probes that are out at the same time. The first of them to
// end decides, and begins a new round.
type Round uint32

// Config describes a breaker. It is passed to each method, so that an edited rule
// can go on with the breaker of the rule that it replaces.
type Config struct {
	// Trips reports whether so many bad calls among total open the breaker.
	// More good calls must never make it true.
	Trips        func(bad, total int64) bool
	MinCalls     int64
	Window       window.Shape
	OpenFor      int64
	Probes       int   // good ones needed to close
	ProbeTimeout int64 // once a probe is out for longer, a further one goes
	Untimed      bool  // time is real, and a call is good or bad whatever it took
}

// busyCalls is how many calls a period must have before skipping the lock pays.
const busyCalls = 128

// A Breaker is safe for concurrent use, and the zero value is closed. While it is
// closed, busy and calls succeed, it takes no lock.
type Breaker struct {
	state    atomic.Uint32
	untimed  atomic.Bool // fast.until is known to be well ahead, without a look at the clock
	openedAt atomic.Int64
	fast     atomic.Pointer[fastPath]
	good     tally.Counter // the exits that were counted without the lock

	// Mutex guards the rest. Callers hold it for the methods that end in Locked.
	Mutex      sync.Mutex
	total, bad window.Counter
	merged     int64 // how many of the good exits have been added to total
	probedAt   int64 // when the newest probe went; 0 if the next call may probe
	round      Round
	goodProbes int32
	timer      *time.Timer // ends the fast path before exits that skip the clock could miss the end of the bucket
}

// A fastPath is a time in which good exits are counted without the lock, since none of
// them can open the breaker. It holds only for the config that it was worked out under.
type fastPath struct {
	config *Config
	until  int64
}

// State returns the breaker's state.
func (b *Breaker) State() State { return State(b.state.Load()) }

// OpenUntil returns when the last opening allows a probe.
func (b *Breaker) OpenUntil(config *Config) int64 { return b.openedAt.Load() + config.OpenFor }

// NextProbeLocked returns when a breaker that is not closed lets a call through.
func (b *Breaker) NextProbeLocked(config *Config) int64 {
	if b.probedAt == 0 {
		return b.OpenUntil(config)
	}
	return b.probedAt + config.ProbeTimeout + 1
}

// StartProbeLocked notes that a call goes as a probe.
func (b *Breaker) StartProbeLocked(now int64) (Round, Change) {
	b.probedAt = now
	return b.round, b.moveLocked(HalfOpen)
}

// DropProbe notes that a probe has shown nothing, so that the next call probes.
func (b *Breaker) DropProbe(round Round) Change {
	b.Mutex.Lock()
	defer b.Mutex.Unlock()
	if round != b.round {
		return Change{}
	}
	b.probedAt = 0
	return b.moveLocked(Open)
}

// EndProbe lets a probe decide, unless another of its round has.
func (b *Breaker) EndProbe(config *Config, round Round, now int64, bad bool) Change {
	b.Mutex.Lock()
	defer b.Mutex.Unlock()
	if round != b.round {
		return Change{}
	}
	b.round++
	b.probedAt = 0
	if bad {
		return b.openLocked(now)
	}
	if b.goodProbes++; int(b.goodProbes) < config.Probes {
		return b.moveLocked(HalfOpen)
	}
	b.total, b.bad, b.merged = window.Counter{}, window.Counter{}, b.good.Value()
	return b.moveLocked(Closed)
}

// CountUntimed counts the end of a good call without reading the clock, which is a fourth
// of a call's cost. If it reports false it has counted nothing, and the caller must use Count.
func (b *Breaker) CountUntimed(config *Config) bool {
	if fast := b.fast.Load(); fast == nil || fast.config != config || !b.untimed.Load() {
		return false
	}
	b.good.Add(1)
	return true
}

// Count counts the end of a call, if the breaker is closed.
func (b *Breaker) Count(config *Config, now int64, bad bool) Change {
	if fast := b.fast.Load(); !bad && fast != nil && fast.config == config && now < fast.until {
		b.good.Add(1)
		return Change{}
	}
	b.Mutex.Lock()
	defer b.Mutex.Unlock()
	if b.State() != Closed {
		return Change{}
	}
	good := b.good.Value()
	b.total.AddToNewest(good - b.merged)
	b.merged = good
	b.total.Add(&config.Window, now, 1)
	if bad {
		b.bad.Add(&config.Window, now, 1)
	}
	failed, total := b.CountsLocked(config, now)
	if failed == 0 {
		b.bad = window.Counter{} // or an edit to a longer period would bring old failures back
	}
	switch {
	case total >= config.MinCalls && failed > 0 && config.Trips(failed, total):
		return b.openLocked(now)
	case total >= max(config.MinCalls, busyCalls):
		b.startFastPathLocked(config, now)
	default:
		b.fast.Store(nil)
	}
	return Change{}
}

// CountsLocked returns the bad calls in the window, and at least some of all its calls.
func (b *Breaker) CountsLocked(config *Config, now int64) (bad, total int64) {
	return b.bad.Sum(&config.Window, now), b.total.Sum(&config.Window, now)
}

// startFastPathLocked lets good exits skip the lock for the rest of the bucket, and
// the clock until shortly before its end.
func (b *Breaker) startFastPathLocked(config *Config, now int64) {
	const margin = 100 * time.Millisecond // for a timer that fires late
	_, end := config.Window.Bucket(now)
	if current := b.fast.Load(); current != nil && *current == (fastPath{config, end}) {
		return
	}
	left := min(time.Duration(end-now)-margin, time.Second) // a timer keeps the breaker in memory
	b.untimed.Store(config.Untimed && left > 0)
	b.fast.Store(&fastPath{config, end})
	switch {
	case !b.untimed.Load():
	case b.timer == nil:
		b.timer = time.AfterFunc(left, func() { b.fast.Store(nil) })
	default:
		b.timer.Reset(left)
	}
}

func (b *Breaker) openLocked(now int64) Change {
	b.fast.Store(nil)
	b.goodProbes = 0
	b.openedAt.Store(now)
	return b.moveLocked(Open)
}

func (b *Breaker) moveLocked(to State) Change {
	if from := State(b.state.Swap(uint32(to))); from != to {
		return Change{from, to}
	}
	return Change{}
}
