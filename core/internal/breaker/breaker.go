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
type State uint8

// The states.
const (
	Closed State = iota
	Open
	HalfOpen
)

// A Change is a move between states. The zero value means that there was none.
type Change struct{ From, To State }

// A Probe names one trial call. 0 is an ordinary call.
type Probe uint64

// Config describes a breaker.
type Config struct {
	// Trips reports whether so many bad calls among total open the breaker.
	// More good calls must never make it true.
	Trips        func(bad, total int64) bool
	MinCalls     int64
	Period       int64
	Buckets      int
	OpenFor      int64
	Probes       int   // good ones needed to close
	ProbeTimeout int64 // a probe that is out for longer is replaced
	Untimed      bool  // time is real, and a call is good or bad whatever it took
}

// busyCalls is how many calls a period must have before skipping the lock pays.
const busyCalls = 128

type counts struct{ total, bad int64 }

// A Breaker is safe for concurrent use. While it is closed, busy and calls
// succeed, it takes no lock.
type Breaker struct {
	retryAt   atomic.Int64  // 0 while closed; else calls before then are refused
	calmUntil atomic.Int64  // before then, a good exit cannot open the breaker
	calm      tally.Counter // those exits
	untimed   atomic.Bool   // calmUntil is known to be well ahead, without a look at the clock
	config    Config

	mu         sync.Mutex
	state      State
	ring       window.Ring[counts]
	booked     int64 // how much of calm is in the ring
	probe      Probe // the newest
	goodProbes int
	timer      *time.Timer // ends the calm
}

// New returns a closed breaker.
func New(config Config) *Breaker {
	return &Breaker{config: config, ring: window.New[counts](config.Buckets, config.Period/int64(config.Buckets))}
}

// RetryAt returns when the next probe is due, or 0 if the breaker is closed.
func (b *Breaker) RetryAt() int64 { return b.retryAt.Load() }

// State returns the breaker's state.
func (b *Breaker) State() State {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.state
}

// Admit decides on a call, and may make it the probe.
func (b *Breaker) Admit(now int64) (probe Probe, change Change, ok bool) {
	if now < b.retryAt.Load() {
		return 0, Change{}, false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.state == Closed || now < b.retryAt.Load() {
		return 0, Change{}, b.state == Closed
	}
	b.probe++
	return b.probe, b.moveLocked(HalfOpen, now+b.config.ProbeTimeout+1), true
}

// Withdraw takes back a probe that gave no result, so that the next call probes.
func (b *Breaker) Withdraw(now int64, probe Probe) Change {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.state != HalfOpen || probe != b.probe {
		return Change{}
	}
	return b.moveLocked(Open, now)
}

// ExitUntimed counts the end of a good call, unless that takes knowing the time.
func (b *Breaker) ExitUntimed() bool {
	untimed := b.untimed.Load()
	if untimed {
		b.calm.Inc()
	}
	return untimed
}

// Exit counts the end of a call.
func (b *Breaker) Exit(now int64, bad bool, probe Probe) Change {
	if !bad && now < b.calmUntil.Load() {
		b.calm.Inc()
		return Change{}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.state == Closed:
		return b.countLocked(now, bad)
	case b.state == Open || probe != b.probe:
		return Change{}
	case bad:
		return b.openLocked(now)
	}
	if b.goodProbes++; b.goodProbes < b.config.Probes {
		return b.moveLocked(HalfOpen, now)
	}
	clear(b.ring.Buckets())
	b.booked = b.calm.Value()
	return b.moveLocked(Closed, 0)
}

func (b *Breaker) countLocked(now int64, bad bool) Change {
	calm := b.calm.Value()
	b.ring.Back(0).total += calm - b.booked
	b.booked = calm

	b.ring.Advance(now)
	newest := b.ring.Back(0)
	newest.total++
	if bad {
		newest.bad++
	}
	var sum counts
	for _, bucket := range b.ring.Buckets() {
		sum.total += bucket.total
		sum.bad += bucket.bad
	}
	switch {
	case sum.total >= b.config.MinCalls && sum.bad > 0 && b.config.Trips(sum.bad, sum.total):
		return b.openLocked(now)
	case sum.total >= max(b.config.MinCalls, busyCalls):
		b.startCalmLocked(now)
	default:
		b.endCalm()
	}
	return Change{}
}

// startCalmLocked lets good exits skip the lock for the rest of the bucket, and
// the clock until shortly before its end.
func (b *Breaker) startCalmLocked(now int64) {
	const margin = 100 * time.Millisecond // for a timer that fires late
	end := b.ring.End()
	if b.calmUntil.Swap(end) == end || !b.config.Untimed {
		return
	}
	left := min(time.Duration(end-now)-margin, time.Second) // a timer keeps the breaker in memory
	b.untimed.Store(left > 0)
	switch {
	case left <= 0:
	case b.timer == nil:
		b.timer = time.AfterFunc(left, b.endCalm)
	default:
		b.timer.Reset(left)
	}
}

func (b *Breaker) endCalm() {
	b.untimed.Store(false)
	b.calmUntil.Store(0)
}

func (b *Breaker) openLocked(now int64) Change {
	b.endCalm()
	b.goodProbes = 0
	return b.moveLocked(Open, now+b.config.OpenFor)
}

func (b *Breaker) moveLocked(to State, retryAt int64) Change {
	from := b.state
	b.state = to
	b.retryAt.Store(retryAt)
	if from == to {
		return Change{}
	}
	return Change{from, to}
}
