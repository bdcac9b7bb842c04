package datasource

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/sluice/sluice/datasource/driver"
	"github.com/sluice/sluice/internal/pause"
)

// firstWatchWait is how long Bind waits for the watch before it reads without one.
const firstWatchWait = time.Second

// newBackoff paces the retries of reads and watches. The cap, with jitter and one
// timed-out call, keeps recovery within ten seconds of a store's return.
func newBackoff() *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{
		InitialInterval:     200 * time.Millisecond,
		RandomizationFactor: 0.3,
		Multiplier:          2,
		MaxInterval:         3 * time.Second,
	}
}

// A watch keeps a driver's Watch running, and turns its calls into hints.
type watch struct {
	hints   chan struct{} // holds one hint, so a burst of changes costs one read
	latest  atomic.Pointer[notice]
	session atomic.Uint64 // numbers the call of Watch that is in place; 0 between calls
	// announced is the latest session that announced a change. A polled store's never does.
	announced atomic.Uint64
}

// A notice is a change, and the call of Watch that announced it.
type notice struct {
	driver.Change
	session uint64
}

// successor returns the newest document announced, if it replaced the given
// revision under the given session. It then cannot be older than that revision.
func (w *watch) successor(revision string, session uint64) (Document, bool) {
	n := w.latest.Swap(nil)
	if n == nil || n.Revision == Absent || n.Replaced != revision || n.session != session || w.session.Load() != session {
		return Document{}, false
	}
	return n.Document, true
}

// announcedIn reports whether session is still in place, and has announced a change.
func (w *watch) announcedIn(session uint64) bool {
	return session != 0 && w.session.Load() == session && w.announced.Load() == session
}

func newWatch() *watch { return &watch{hints: make(chan struct{}, 1)} }

func (w *watch) hint() {
	select {
	case w.hints <- struct{}{}:
	default:
	}
}

// awaitFirst waits until the first watch is in place or has failed, so that
// no change can fall between the first read and the watch.
func (w *watch) awaitFirst(ctx context.Context) {
	select {
	case <-w.hints:
	case <-time.After(firstWatchWait):
	case <-ctx.Done():
	}
}

// keep watches again after every break, until ctx ends.
func (w *watch) keep(ctx context.Context, d driver.Driver, ended func(err error, worked bool)) {
	retry := newBackoff()
	for session := uint64(1); ; session++ {
		began := time.Now()
		var inPlace sync.Once
		err := d.Watch(ctx, func(change driver.Change) {
			first := false
			inPlace.Do(func() { first = true; w.session.Store(session) })
			if !first {
				w.announced.Store(session)
			}
			w.latest.Store(&notice{change, session})
			w.hint()
		})
		inPlace.Do(func() {}) // a late call must not revive the session
		worked := w.session.Swap(0) != 0
		if worked || session == 1 {
			w.hint() // the next read tells whether this is an outage
		}
		if ctx.Err() != nil {
			return
		}
		ended(err, worked)
		if time.Since(began) > 2*callTimeout {
			retry.Reset()
		}
		if !pause.For(ctx, retry.NextBackOff()) {
			return
		}
	}
}
