package core

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/sluice/sluice/core/internal/meter"
)

// An Entry is an admitted call. It is a value that may be copied; whichever
// copy ends the call first counts, and any later ending does nothing. Neither
// does ending the entry of a refused call.
type Entry struct {
	ctx       context.Context
	res       *resource
	from, via *branch
	extra     *extra
	ticket    meter.Ticket
	start     int64
	n         int32
	inbound   bool
}

// Exit ends the call. A non-nil err is a failure to circuit breakers, unless it
// is a nested call's refusal.
func (e Entry) Exit(err error) { e.end(err, false) }

// Abandon ends a call that was cut short by its own caller, and so shows nothing
// of the resource's health. Circuit breakers ignore it, unless it was already slow.
func (e Entry) Abandon() { e.end(nil, true) }

// Context returns the context for calls made inside this one. They inherit its
// origin and its entrance; if it has no entrance, its resource becomes theirs.
func (e Entry) Context() context.Context {
	if e.res == nil {
		return e.ctx
	}
	s := &scope{Context: e.ctx, entrance: e.res.name}
	if e.from != nil {
		s.origin = e.from.name
	}
	if e.via != nil {
		s.entrance = e.via.name
	}
	return s
}

// Timeout returns the shortest [DegradeRule.Timeout] of the call's resource, or
// 0. Applying it is up to whoever runs the work.
func (e Entry) Timeout() time.Duration {
	if e.res == nil {
		return 0
	}
	return e.res.currentPlan().timeout
}

func (e *Entry) end(err error, abandoned bool) {
	res := e.res
	if res == nil {
		return
	}
	now := res.engine.now()
	n, elapsed := int64(e.n), max(0, now-e.start)
	failed := err != nil && !errors.Is(err, ErrBlocked)

	h, first := res.meter.Redeem(e.ticket, now)
	if !first {
		return
	}
	if e.extra != nil && len(e.extra.held) > 0 {
		h.Unlock()
		h = res.meter.LockExact(now)
		res.held.Release(e.extra.held)
	}
	h.Exit(n, elapsed, failed)
	// The branches follow under the resource's hold, as they do in Enter.
	if e.from != nil {
		exit(&e.from.meter, now, n, elapsed, failed)
	}
	if e.via != nil {
		exit(&e.via.meter, now, n, elapsed, failed)
	} else if res.unnamed != nil {
		exit(res.unnamed, now, n, elapsed, failed)
	}
	h.Unlock()
	if e.inbound {
		exit(res.engine.inbound, now, n, elapsed, failed)
	}

	for _, s := range res.currentPlan().breakers {
		e.tellBreaker(s, now, failed, abandoned)
	}
	if e.extra != nil {
		e.extra.release()
	}
}

func exit(m *meter.Meter, now, n, elapsed int64, failed bool) {
	h := m.Lock(now)
	h.Exit(n, elapsed, failed)
	h.Unlock()
}

// extra is the state that few calls need. It is pooled, and belongs to the call
// until its first ending.
type extra struct {
	values []Value  // room for the values that a cluster rule is asked about
	slots  []uint64 // the argument positions that held covers
	held   []uint64 // the hot values in flight
	probes []probe
}

var extras = sync.Pool{New: func() any { return new(extra) }}

func (c *call) needExtra() *extra {
	if c.extra == nil {
		c.extra, _ = extras.Get().(*extra)
	}
	return c.extra
}

func (x *extra) release() {
	clear(x.values)
	clear(x.probes)
	*x = extra{values: x.values[:0], slots: x.slots[:0], held: x.held[:0], probes: x.probes[:0]}
	extras.Put(x)
}

// finishExtra does what had to wait for the holds to end.
func (c *call) finishExtra(entry *Entry, admitted bool) {
	for _, p := range c.extra.probes {
		c.res.announce(p.step, p.change)
		if !admitted {
			c.res.announce(p.step, p.step.breaker.Withdraw(c.now, p.id))
		}
	}
	if admitted {
		entry.extra = c.extra
	} else {
		c.extra.release()
	}
}
