// Package feed lets the drivers of several documents share one stream of events
// from a store, such as the watch on a ConfigMap that has a key for each kind of rule.
package feed

import (
	"context"
	"sync"

	"github.com/sluice/sluice/datasource/driver"
)

// A Feed runs its stream for as long as it has listeners. It is safe for concurrent use.
type Feed[E any] struct {
	stream func(ctx context.Context, publish func(E)) error

	mu      sync.Mutex
	current *run[E] // nil while nobody listens
}

// A run is one call of the stream function. The feed's mutex guards latest and listeners.
type run[E any] struct {
	ctx       context.Context // its cause says why the run ended
	end       context.CancelCauseFunc
	done      chan struct{} // closed once the stream function has returned
	latest    *E
	listeners map[*func(E)]struct{}
}

// New returns a feed of the events that stream publishes. Its first event must
// mean that it is in place, and it must return when its connection breaks.
func New[E any](stream func(ctx context.Context, publish func(E)) error) *Feed[E] {
	return &Feed[E]{stream: stream}
}

// Listen calls deliver for each event, in order, until ctx or the stream ends,
// and returns why. A listener that joins a running stream gets its latest event
// first. deliver must not block.
func (f *Feed[E]) Listen(ctx context.Context, deliver func(E)) error {
	r := f.join(&deliver)
	defer f.leave(r, &deliver)
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-r.ctx.Done():
		return context.Cause(r.ctx)
	}
}

// Break ends the stream, and with it every Listen. A driver calls it when a read
// fails, because a stream on a dead connection may wait for ever without an error.
func (f *Feed[E]) Break(cause error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.current != nil {
		f.current.end(cause)
	}
}

func (f *Feed[E]) join(deliver *func(E)) *run[E] {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.current == nil || f.current.ctx.Err() != nil {
		f.current = f.start()
	}
	r := f.current
	r.listeners[deliver] = struct{}{}
	if r.latest != nil {
		(*deliver)(*r.latest)
	}
	return r
}

func (f *Feed[E]) start() *run[E] {
	r := &run[E]{done: make(chan struct{}), listeners: map[*func(E)]struct{}{}}
	r.ctx, r.end = context.WithCancelCause(context.Background())
	go func() {
		defer close(r.done)
		r.end(f.stream(r.ctx, func(event E) {
			f.mu.Lock()
			defer f.mu.Unlock()
			r.latest = &event
			for deliver := range r.listeners {
				(*deliver)(event)
			}
		}))
	}()
	return r
}

// leave removes a listener. The last one stops the stream and waits for it.
func (f *Feed[E]) leave(r *run[E], deliver *func(E)) {
	f.mu.Lock()
	delete(r.listeners, deliver)
	last := len(r.listeners) == 0
	if last {
		r.end(nil)
		if f.current == r {
			f.current = nil
		}
	}
	f.mu.Unlock()
	if last {
		<-r.done
	}
}

// Changes returns a function that is given each version of one document in order,
// and tells changed of those that are new. The zero Document is an absent one.
func Changes(changed func(driver.Change)) func(driver.Document) {
	var previous *string
	return func(doc driver.Document) {
		switch {
		case previous == nil:
			changed(driver.Change{}) // what it replaced is unknown, so it must be read
		case doc.Revision != *previous:
			changed(driver.Change{Document: doc, Replaced: *previous})
		}
		previous = &doc.Revision
	}
}
